"""Workload files: a reader for each format, and the merging, reshaping and writing that they share."""
