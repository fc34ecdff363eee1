"""Asking for leases, looking at them, changing and ending them."""
