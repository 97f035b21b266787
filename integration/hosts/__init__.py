"""Trains on many hosts while they fail, and checks every row. CONTRIBUTING.md says how to run it."""
