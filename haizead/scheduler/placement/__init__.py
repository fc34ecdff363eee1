"""Where and when a booking fits, and why not.

It reads the state, and changes only bookings and the slot table. The caller's trial decides whether that stays.
"""
