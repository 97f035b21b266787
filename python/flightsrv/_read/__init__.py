"""Reads one shard's batches, epoch after epoch, independently of any framework."""
