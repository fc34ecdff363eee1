"""The log itself is stored with the leases. This feature keeps only how far the hook has got."""

from haizead.store.tables import Tables

BOOKMARK = "hook"  # the key of the last event that it has had

TABLES = Tables(bookmarks=[BOOKMARK])
