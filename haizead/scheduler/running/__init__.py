"""Carries runs out on the hosts."""
