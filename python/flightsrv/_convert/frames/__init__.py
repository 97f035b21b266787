"""Turns in-memory sources, such as frames, arrays and rows, into Arrow batches."""
