"""Seats: a VM for each student of a class."""
