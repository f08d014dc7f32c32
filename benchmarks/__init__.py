"""Benchmarks. Each prints ratios from one run: `python -m benchmarks.NAME`."""
