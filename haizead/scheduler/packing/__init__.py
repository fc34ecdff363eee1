"""Fits a lease's VMs on the hosts that have room in one load."""
