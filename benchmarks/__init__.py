"""Timings beside peers and floors. Run `python -m benchmarks --help` in the checkout."""
