"""Benchmarks against the peers. Run with `python -m benchmarks`."""
