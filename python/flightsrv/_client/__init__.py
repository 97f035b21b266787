"""Calls a server: finds or starts it, retries, and receives its batches."""
