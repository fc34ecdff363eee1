"""Measurements of speed and schedule quality. Run each with `python -m benchmarks.NAME`."""
