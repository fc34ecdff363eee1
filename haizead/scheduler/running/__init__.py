"""Takes planned runs through their phases, and plans them again when hosts do not keep up.

It alone asks for actions, and it keeps the occupancy up to date.
"""
