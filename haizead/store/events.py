"""The log of events. Ids only rise, and are never used again."""

import json
import sqlite3
from collections.abc import Iterable
from typing import Any, NamedTuple

from haizead.store.audience import Audience
from haizead.store.shapes import event_details


class Event(NamedTuple):
    time: int
    type: str
    details: dict[str, Any]
    lease: int | None = None
    project: str | None = None


def append_events(connection: sqlite3.Connection, events: Iterable[Event]) -> None:
    rows = ((time, kind, json.dumps(details), lease, project) for time, kind, details, lease, project in events)
    connection.executemany("INSERT INTO events (time, type, details, lease, project) VALUES (?, ?, ?, ?, ?)", rows)


class EventLog:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def last_id(self) -> int:
        rows = self._connection.execute("SELECT seq FROM sqlite_sequence WHERE name = 'events'").fetchall()
        return int(rows[0][0]) if rows else 0

    def has_gap_after(self, event_id: int) -> bool:
        """Whether some that followed it have been deleted."""
        first = self._connection.execute("SELECT min(id) FROM events").fetchall()[0][0]
        return event_id + 1 < int(first or self.last_id() + 1)

    def read(
        self,
        after: int,
        limit: int,
        lease: int | None = None,
        audience: Audience | None = None,
        latest: bool = False,
    ) -> list[tuple[int, Event]]:
        """The first, or the `latest`, that many. Those of no project are for everyone."""
        clauses, values = ["id > ?"], list[object]([after])
        if lease is not None:
            clauses.append("lease = ?")
            values.append(lease)
        if audience is not None:
            condition, its_values = audience.condition("lease", "type NOT IN ('machine', 'change')")  # others' seats
            clauses.append(f"(project IS NULL OR {condition})")
            values += its_values
        query = f"SELECT id, time, type, details, lease, project FROM events WHERE {' AND '.join(clauses)}"
        rows = self._connection.execute(f"{query} ORDER BY id {'DESC' * latest} LIMIT ?", [*values, limit])
        return [
            (key, Event(time, kind, event_details(key, details), *rest))
            for key, time, kind, details, *rest in sorted(rows)
        ]
