"""How values, tables, rosters and views are spelled outside the program.

It checks what comes in and words what goes out. It keeps no state, and changes no lease.
"""
