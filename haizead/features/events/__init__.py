"""The log of events, the operator's hook, and how long the past is kept."""
