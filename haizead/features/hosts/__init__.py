"""Hosts: finding, checking and draining them, and their maintenance."""
