"""Wraps a feed in each framework's own kind of reader."""
