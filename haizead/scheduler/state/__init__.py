"""Everything that the scheduler's parts share. Each class here owns its fields and journals their changes.

Other packages read these fields, and change them only through methods. Nothing here decides anything.
"""
