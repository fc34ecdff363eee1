"""A lease's states and the legal moves between them."""

from typing import Literal, TypeAlias

State: TypeAlias = Literal[
    "new", "pending", "rejected", "scheduled", "queued", "cancelled", "preparing", "ready",
    "active", "suspending", "suspended", "migrating", "resuming", "resumed-ready", "done", "failed",
]  # fmt: skip

MOVES: dict[State, set[State]] = {
    "new": {"pending"},
    "pending": {"scheduled", "queued", "rejected"},
    "queued": {"scheduled", "cancelled", "failed"},
    "scheduled": {"preparing", "ready", "active", "queued", "cancelled", "failed"},
    "preparing": {"scheduled", "ready", "queued", "cancelled", "failed"},
    "ready": {"scheduled", "active", "queued", "cancelled", "failed"},
    "active": {"suspending", "queued", "done", "cancelled", "failed"},
    "suspending": {"suspended", "queued", "done", "cancelled", "failed"},
    "suspended": {"migrating", "resuming", "queued", "done", "cancelled", "failed"},
    "migrating": {"suspended", "queued", "done", "cancelled", "failed"},
    "resuming": {"resumed-ready", "queued", "done", "cancelled", "failed"},
    "resumed-ready": {"active", "queued", "done", "cancelled", "failed"},
    "rejected": set(),
    "cancelled": set(),
    "done": set(),
    "failed": set(),
}

FINAL = frozenset(state for state, following in MOVES.items() if not following)
