"""Hosts: showing and draining them, their maintenance, and setting aside those that fail."""
