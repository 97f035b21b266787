"""Sends a source to a server, which converts it to a dataset."""
