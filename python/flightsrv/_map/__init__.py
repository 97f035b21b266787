"""Runs a function over a dataset once, and caches the result."""
