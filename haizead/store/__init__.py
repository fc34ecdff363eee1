"""The daemon's durable state, in SQLite."""
