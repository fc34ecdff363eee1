"""Owns the configuration: its keys, its files, and the frozen settings that all other code reads.

It reads files and loads policies, and touches no lease, store or host. A new key is one line in `sections`
and, if the scheduler acts on it, a field of `model.settings.Settings`.
"""
