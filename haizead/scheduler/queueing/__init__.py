"""Serves the queue."""
