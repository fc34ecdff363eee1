"""Decides on requests."""
