"""Tracks a reader's position in its epochs, and saves and restores it."""
