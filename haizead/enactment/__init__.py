"""Drivers that carry actions out on hosts."""
