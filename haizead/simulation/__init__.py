"""The virtual-clock shell around the manager."""
