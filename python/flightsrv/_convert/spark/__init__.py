"""Converts a Spark frame on its executors."""
