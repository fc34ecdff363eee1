"""Decides on requests and on changes to leases, and prices them. It owns the auction's rounds.

It books through `planning`, and hands what it accepts to the runner or the queue.
"""
