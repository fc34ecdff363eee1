"""A lease's states and the legal moves between them."""

from typing import Literal, TypeAlias

State: TypeAlias = Literal[
    "new", "pending", "rejected", "scheduled", "queued", "cancelled", "preparing", "ready",
    "active", "suspending", "suspended", "migrating", "resuming", "resumed-ready", "done", "failed",
]  # fmt: skip

TRANSITIONS: dict[State, set[State]] = {
    "new": {"pending"},
    "pending": {"scheduled", "queued", "rejected"},
    "queued": {"scheduled", "rejected", "cancelled", "failed"},
    "scheduled": {"preparing", "ready", "active", "queued", "cancelled", "failed"},
    "preparing": {"ready", "scheduled", "queued", "cancelled", "failed"},
    "ready": {"active", "scheduled", "queued", "cancelled", "failed"},
    "active": {"suspending", "scheduled", "queued", "done", "cancelled", "failed"},
    "suspending": {"suspended", "scheduled", "queued", "done", "cancelled", "failed"},
    "suspended": {"migrating", "resuming", "scheduled", "queued", "done", "cancelled", "failed"},
    "migrating": {"suspended", "scheduled", "queued", "done", "cancelled", "failed"},
    "resuming": {"resumed-ready", "suspending", "scheduled", "queued", "done", "cancelled", "failed"},
    "resumed-ready": {"active", "scheduled", "queued", "done", "cancelled", "failed"},
    "rejected": set(),
    "cancelled": set(),
    "done": set(),
    "failed": set(),
}

WAITING: frozenset[State] = frozenset(("queued", "suspended"))  # for a lease that has no run
FINAL = frozenset(state for state, following in TRANSITIONS.items() if not following)
