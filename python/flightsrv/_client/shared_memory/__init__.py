"""Receives batches through shared memory, from a server on the same machine."""
