"""Mends the plan after an outage or a restart."""
