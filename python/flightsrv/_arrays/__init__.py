"""Decodes Arrow batches into NumPy arrays and Python rows, and describes those arrays."""
