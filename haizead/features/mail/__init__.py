"""Mail to users. It follows the log of events, so it is never in the scheduler's way."""
