"""The users who are added while the daemon runs, what any user has chosen, and their SSH keys."""

import json
import sqlite3
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from haizead.model.roles import ROLE_WORDS, Role
from haizead.store import shapes
from haizead.store.tokens import Scope, Token, Tokens, stored_scope

_CREDENTIALS = "tokens", "keys"


class Account(NamedTuple):
    name: str
    roles: Mapping[str, Role] = {}  # besides those in the configuration
    email: str | None = None  # for all their projects
    addresses: Mapping[str, str] = {}  # by project: given by its managers, or with a token that they issued
    mail: tuple[str, ...] | None = None  # the topics that they want, if not all
    added_by: str | None = None  # None for a user of the configuration's, who goes when that no longer has them


class Key(NamedTuple):
    user: str
    line: str
    scope: Scope


class Accounts:
    """Each change is one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def all(self) -> dict[str, Account]:
        rows = self._connection.execute("SELECT name, record FROM users").fetchall()
        return {name: _decoded(name, text) for name, text in rows}

    def keys_of(self, users: Collection[str]) -> list[Key]:
        query = "SELECT user, key, scope FROM keys WHERE user IN (SELECT value FROM json_each(?)) ORDER BY rowid"
        rows = self._connection.execute(query, [json.dumps(list(users))]).fetchall()
        return [Key(user, line, shapes.scope_of(scope)) for user, line, scope in rows]

    def save(self, accounts: Iterable[Account], first_tokens: Collection[Token] = ()) -> dict[str, str]:
        """Returns the secrets, by user. A new user inherits nothing from an earlier one of the same name."""
        with self._connection:
            self._delete([token.user for token in first_tokens])
            self._put(accounts)
            return {token.user: Tokens(self._connection).insert(token)[1] for token in first_tokens}

    def delete(self, name: str) -> None:
        with self._connection:
            self._delete([name])

    def narrow(self, account: Account, is_of_use: Callable[[Scope], bool]) -> None:
        """Saves one who has left projects, and deletes the tokens and keys that were only for those."""
        with self._connection:
            self._put([account])
            for table in _CREDENTIALS:
                rows = self._connection.execute(f"SELECT rowid, scope FROM {table} WHERE user = ?", [account.name])
                stale = [[row] for row, scope in rows.fetchall() if not is_of_use(shapes.scope_of(scope))]
                self._connection.executemany(f"DELETE FROM {table} WHERE rowid = ?", stale)

    def keep_only(self, names: Collection[str], changed: Iterable[Account]) -> list[str]:
        """Deletes all that anyone else has, and returns who they were."""
        query = "SELECT user FROM tokens UNION SELECT user FROM keys UNION SELECT name FROM users"
        with self._connection:
            self._delete(gone := [name for (name,) in self._connection.execute(query).fetchall() if name not in names])
            self._put(changed)
        return gone

    def replace_keys(self, user: str, old: Iterable[str], new: Iterable[Key]) -> None:
        with self._connection:
            self._connection.executemany("DELETE FROM keys WHERE user = ? AND key = ?", [(user, line) for line in old])
            rows = [(user, key.line, stored_scope(key.scope)) for key in new]
            self._connection.executemany("INSERT INTO keys VALUES (?, ?, ?)", rows)

    def _put(self, accounts: Iterable[Account]) -> None:
        rows = [(account.name, _encoded(account)) for account in accounts]
        self._connection.executemany("INSERT OR REPLACE INTO users VALUES (?, ?)", rows)

    def _delete(self, names: Collection[str]) -> None:
        for table, column in (*((table, "user") for table in _CREDENTIALS), ("users", "name")):
            self._connection.executemany(f"DELETE FROM {table} WHERE {column} = ?", [[name] for name in names])


def _encoded(account: Account) -> str:
    record = account._asdict() | {"name": None, "roles": {name: role.word for name, role in account.roles.items()}}
    return json.dumps({key: value for key, value in record.items() if value is not None})


def _decoded(name: str, text: str) -> Account:
    with shapes.reading(f"user {name}"):
        record = shapes.account_record(text)
        roles = {project: ROLE_WORDS[word] for project, word in record["roles"].items()}
        mail = tuple(record["mail"]) if "mail" in record else None
        return Account(name, roles, record.get("email"), record["addresses"], mail, record.get("added_by"))
