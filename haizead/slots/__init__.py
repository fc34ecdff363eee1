"""Who holds what, and when: the slot table, turns on disks and links, and the image caches.

It knows bookings and not leases, decides nothing, and journals its changes.
"""
