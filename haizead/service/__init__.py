"""The daemon: the manager on Twisted and the real clock.

`Engine` owns the manager and its commits. All else changes leases through the manager, within one of its commands.
"""
