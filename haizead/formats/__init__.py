"""Configurations, requests, workloads and leases as they look from outside."""
