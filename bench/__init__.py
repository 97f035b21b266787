"""Benchmarks that run flightsrv and its rivals side by side. See docs/benchmarks.md."""
