"""Prices, charges, budgets and usage. All of them are worked out from the time that leases have held.

The scheduler asks at admission, and before a queued lease starts.
"""
