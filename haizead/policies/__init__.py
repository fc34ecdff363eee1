"""The built-in policies, the runner that guards every call to a policy, and tight packing.

A policy sees copies, and changes nothing but its own `state`. That is stored under its module's and class's name.
"""
