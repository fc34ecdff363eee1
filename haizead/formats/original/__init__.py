"""The formats of the original Haizea, 1.0 and 1.1."""
