"""Timings beside the peers, and the accuracy targets. Run `python -m benchmarks`."""
