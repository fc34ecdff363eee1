"""The built-in policies, and the runner that guards every call to a policy.

A policy sees copies, and changes nothing but its own `state`. That is stored under its module's and class's name.
"""
