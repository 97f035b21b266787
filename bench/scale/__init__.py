"""Costs that must follow a change, and not the size of the dataset or the cache."""
