"""Leases, hosts and resources, and the journal that undoes changes to them.

It imports nothing else of the daemon. A lease is changed only through its own methods.
"""
