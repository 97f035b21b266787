"""Converts, opens and mixes datasets, and makes their readers."""
