"""Brings the plan into line with the hosts after an outage or a restart.

It alone changes the hosts' health, and may move, requeue or fail any lease.
"""
