"""Workload files: reading them, reshaping them and writing them."""
