"""Access tokens. Only their hashes are stored; they are random enough to need no salt."""

import hashlib
import secrets
import sqlite3
from typing import NamedTuple


class Token(NamedTuple):
    id: int
    user: str
    label: str
    created: int


class Tokens:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def add(self, user: str, label: str, now: int) -> tuple[int, str]:
        """Returns the id, and the secret, which cannot be had again."""
        secret = f"haizea_{secrets.token_urlsafe(32)}"
        with self._connection:
            query = "INSERT INTO tokens (hash, user, label, created) VALUES (?, ?, ?, ?)"
            return self._connection.execute(query, [_hashed(secret), user, label, now]).lastrowid or 0, secret

    def all(self) -> list[Token]:
        return [Token(*row) for row in self._connection.execute("SELECT id, user, label, created FROM tokens")]

    def revoke(self, token_id: int) -> bool:
        with self._connection:
            return bool(self._connection.execute("DELETE FROM tokens WHERE id = ?", [token_id]).rowcount)

    def user_of(self, secret: str) -> str | None:
        rows = self._connection.execute("SELECT user FROM tokens WHERE hash = ?", [_hashed(secret)]).fetchall()
        return rows[0][0] if rows else None


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
