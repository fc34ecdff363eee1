"""Mail that is still to be sent."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

BOOKMARK = "mail"  # the id of the last event that mail has been written for
MOST_MESSAGES = 200_000  # past which the oldest are dropped


class Message(NamedTuple):
    address: str
    subject: str
    body: str
    written: int
    expires: int
    id: int = 0


class Outbox:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def size(self) -> int:
        return int(self._connection.execute("SELECT count(*) FROM outbox").fetchall()[0][0])

    def next_due(self) -> int | None:
        due: int | None = self._connection.execute("SELECT min(due) FROM outbox").fetchall()[0][0]
        return due

    def due(self, now: int, limit: int) -> list[Message]:
        query = "SELECT address, subject, body, written, expires, id FROM outbox WHERE due <= ? ORDER BY due LIMIT ?"
        return [Message(*row) for row in self._connection.execute(query, [now, limit]).fetchall()]

    def add(self, messages: Sequence[Message], bookmark: int | None) -> int:
        """Together, so that a crash neither loses nor doubles one. Returns how many had to make room."""
        query = "INSERT INTO outbox (address, subject, body, written, expires, due) VALUES (?, ?, ?, ?, ?, ?)"
        with self._connection:
            self._connection.executemany(query, [(*message[:5], message.written) for message in messages])
            self._connection.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", [BOOKMARK, json.dumps(bookmark)])
            trim = "DELETE FROM outbox WHERE id <= (SELECT max(id) FROM outbox) - ?"
            return self._connection.execute(trim, [MOST_MESSAGES]).rowcount

    def conclude(self, over: Iterable[int], put_off: Mapping[int, int]) -> int:
        """Returns how many have been given a later time."""
        with self._connection:
            self._connection.executemany("DELETE FROM outbox WHERE id = ?", [[key] for key in over])
            return self._connection.executemany("UPDATE outbox SET due = ?2 WHERE id = ?1", put_off.items()).rowcount
