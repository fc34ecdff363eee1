"""Decides which lease runs where and when. It does no I/O and reads no clock.

Calls go down: `recovery`, then `admission` and `queueing`, `running`, `planning`, `placement` and `state`.
"""
