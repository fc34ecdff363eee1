"""The state directory: one SQLite database, and a lock that keeps a second daemon out."""

import fcntl
import json
import os
import sqlite3
from collections.abc import Collection
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from haizead.manager import Manager
from haizead.model.lease import Lease
from haizead.model.settings import Settings
from haizead.model.site import Site
from haizead.model.states import FINAL
from haizead.model.usage import Totals, Use, uses_of
from haizead.store import schema
from haizead.store.records import Codec

DATABASE_NAME = "haizea.db"

_SAVE_LEASE = """
    INSERT INTO leases (id, state, project, settled, request_id, record) VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT (id) DO UPDATE SET state = excluded.state, settled = excluded.settled, record = excluded.record
"""
_USAGE = """
    SELECT project, total(vms * seconds), total(cpu * seconds), total(memory * seconds), total(share * seconds),
        total(charge * (finish <= :end))
    FROM (SELECT *, min(finish, :end) - max(start, :start) AS seconds FROM uses WHERE finish > :start AND start < :end)
    WHERE lease NOT IN (SELECT value FROM json_each(:but_for))
    GROUP BY project
"""


class StoreError(OSError):
    """The state directory cannot be used."""


class Snapshot(NamedTuple):
    """Changes in a form that another thread can write while the manager moves on."""

    meta: list[tuple[str, str]]
    leases: list[tuple[object, ...]]
    uses: list[Use]


class Database:
    """`write` may be called from one other thread. Everything else belongs to the thread that opened it."""

    def __init__(self, folder: Path, site: Site) -> None:
        self._site = site
        self._codec = Codec(site)
        path = folder / DATABASE_NAME
        if folder.exists() and not folder.is_dir():
            raise StoreError(f"{folder}: the place for the state must be a directory")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as stack:
            _lock(folder, stack)
            try:
                self._writer = stack.enter_context(closing(sqlite3.connect(path, check_same_thread=False)))
                version = schema.require_ours(self._writer)
                self._writer.execute("PRAGMA journal_mode = WAL")
                self._writer.execute("PRAGMA synchronous = FULL")
                schema.migrate(self._writer, version)
                self._reader = stack.enter_context(closing(sqlite3.connect(path)))
            except sqlite3.Error as error:
                raise StoreError(f"{path}: {error}") from None
            self.close = stack.pop_all().close
        self._path = path

    def restore(self, settings: Settings) -> Manager:
        try:
            memory = self._codec.decode_memory(dict(self._reader.execute("SELECT key, value FROM meta")))
            leases = self._select("INDEXED BY unsettled_leases WHERE NOT settled")
        except (sqlite3.Error, ValueError) as error:
            raise StoreError(f"{self._path}: cannot be read: {error}") from None
        return Manager.restore(self._site, settings, memory, leases)

    def site_id(self) -> str:
        """Random, and kept for good: it marks this site's VMs and files on the hosts."""
        with self._writer:
            self._writer.execute("INSERT OR IGNORE INTO meta VALUES ('site', ?)", [json.dumps(os.urandom(4).hex())])
        return str(json.loads(self._reader.execute("SELECT value FROM meta WHERE key = 'site'").fetchone()[0]))

    def snapshot(self, manager: Manager, leases: Collection[Lease]) -> Snapshot:
        encode = self._codec.encode
        return Snapshot(
            list(self._codec.encode_memory(manager.memory).items()),
            [
                (lease.id, lease.state, lease.request.project, lease.settled, lease.request.request_id, encode(lease))
                for lease in leases
            ],
            [use for lease in leases if lease.settled for use in uses_of(lease, self._site, manager.now)],
        )

    def write(self, snapshot: Snapshot) -> None:
        """Returns once all of it is on disk. If it raises, none of it is."""
        with self._writer:
            self._writer.executemany("INSERT OR REPLACE INTO meta VALUES (?, ?)", snapshot.meta)
            self._writer.executemany(_SAVE_LEASE, snapshot.leases)
            self._writer.executemany("INSERT OR REPLACE INTO uses VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", snapshot.uses)

    def usage(self, start: int, end: int, but_for: Collection[int]) -> list[tuple[str, Totals]]:
        """Of the settled leases, by project. It may be called from any thread."""
        with closing(sqlite3.connect(self._path)) as connection:
            rows = connection.execute(_USAGE, {"start": start, "end": end, "but_for": json.dumps(list(but_for))})
            return [(project, Totals(*totals)) for project, *totals in rows]

    def lease(self, lease_id: int) -> Lease | None:
        return next(iter(self._select("WHERE id = ?", lease_id)), None)

    def lease_id_for(self, request_id: str) -> int | None:
        row = self._reader.execute(
            "SELECT id FROM leases WHERE caller = '' AND request_id = ?", [request_id]
        ).fetchone()
        return row[0] if row else None

    def page(self, state: str | None, project: str | None, after: int, limit: int) -> list[Lease]:
        """With no state, the unfinished leases."""
        values: list[object]
        if state is None:
            source = f"INDEXED BY unsettled_leases WHERE NOT settled AND state NOT IN ({', '.join('?' * len(FINAL))})"
            values = [*FINAL]
        else:
            source, values = ("WHERE 1", []) if state == "all" else ("WHERE state = ?", [state])
        if project is not None:
            source += " AND project = ?"
            values.append(project)
        return self._select(f"{source} AND id > ? ORDER BY id LIMIT ?", *values, after, limit)

    def _select(self, clauses: str, *values: object) -> list[Lease]:
        rows = self._reader.execute(f"SELECT record FROM leases {clauses}", values).fetchall()
        return [self._codec.decode(record) for (record,) in rows]


def _lock(folder: Path, stack: ExitStack) -> None:
    """The kernel drops the lock with the process, however that ends."""
    file = stack.enter_context((folder / "lock").open("a+"))
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.seek(0)
        raise StoreError(f"{folder} is in use by another haizead (process {file.read().strip()})") from None
    file.truncate(0)
    print(os.getpid(), file=file, flush=True)
