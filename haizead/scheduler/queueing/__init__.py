"""Starts queued leases, and keeps room for those that must wait. It owns the pass over the queue.

It gives out future bookings, and hands the runs that it books to the runner.
"""
