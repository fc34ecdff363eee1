"""Finds leases wherever they are: with the manager, on their way to disk, or in the store."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

from haizead.model.lease import Lease
from haizead.model.usage import Totals, uses_of, within
from haizead.service.caller import Caller
from haizead.service.engine import Engine
from haizead.store.database import LeaseFilter

READ_AT_ONCE = 25


def lease_for(engine: Engine, user: str, request_id: str) -> Lease | None:
    lease_id = engine.committer.unsaved_id_for((user, request_id)) or engine.database.lease_id_for(user, request_id)
    return engine.lease(lease_id) if lease_id else None


def page(engine: Engine, wanted: LeaseFilter, after: int, limit: int) -> Iterator[Lease]:
    """Reads a few at a time, so that it can be gone through in slices."""
    while limit:
        leases = _page(engine, wanted, after, size := min(limit, READ_AT_ONCE))
        yield from leases
        if len(leases) < size:
            return
        after, limit = leases[-1].id, limit - size


def _page(engine: Engine, wanted: LeaseFilter, after: int, limit: int) -> list[Lease]:
    """While the store is down, the leases that have moved on since are shown as they are now."""
    unsaved = engine.committer.unsaved_leases() if engine.store_is_down else {}
    stored = engine.database.list_leases(wanted, after, limit + len(unsaved))
    leases = [lease for lease in stored if lease.id not in unsaved] + [
        lease for lease in unsaved.values() if lease.id > after and wanted.matches(lease)
    ]
    return sorted(leases, key=lambda lease: lease.id)[:limit]


def settled_since(engine: Engine, time: int, limit: int) -> Iterator[Lease]:
    return chain(engine.database.settled_since(time, limit), list(engine.committer.unsaved_leases().values()))


async def usage(engine: Engine, caller: Caller, start: int, end: int) -> list[tuple[str, Totals]]:
    """Leases may settle while the store is read, so those counted from memory are left out there."""
    manager = engine.manager
    live = {**manager.leases, **engine.committer.unsaved_leases()}
    counted: set[int] = set()

    def totals_of(lease: Lease) -> list[tuple[str, Totals]]:
        if uses := uses_of(lease, manager.site, manager.now):
            counted.add(lease.id)
        return [(use.project, within(use, start, end)) for use in uses]

    totals = await engine.in_slices(caller, map(totals_of, live.values()))
    stored = await engine.in_background(partial(engine.database.usage, start, end, counted))
    return [*stored, *chain.from_iterable(totals)]
