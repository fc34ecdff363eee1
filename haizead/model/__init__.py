"""Leases, hosts and resources as plain values."""
