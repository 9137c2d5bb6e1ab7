"""Timings, memory and quality measurements. `docs/benchmarks.md` holds the results."""
