"""Finds leases wherever they are: with the manager, on their way to disk, or in the store."""

from functools import partial

from haizead.model.lease import Lease
from haizead.model.usage import Totals, uses_of, within
from haizead.service.engine import Engine
from haizead.store.database import Selection


def lease_for(engine: Engine, user: str, request_id: str) -> Lease | None:
    lease_id = engine.committer.unsaved_id_for((user, request_id)) or engine.database.lease_id_for(user, request_id)
    return engine.lease(lease_id) if lease_id else None


def page(engine: Engine, wanted: Selection, after: int, limit: int) -> list[Lease]:
    """While the store is down, the leases that have moved on since are shown as they are now."""
    unsaved = engine.committer.unsaved_leases() if engine.store_is_down else {}
    stored = engine.database.page(wanted, after, limit + len(unsaved))
    leases = [lease for lease in stored if lease.id not in unsaved] + [
        lease for lease in unsaved.values() if lease.id > after and wanted.has(lease)
    ]
    return sorted(leases, key=lambda lease: lease.id)[:limit]


def settled_since(engine: Engine, time: int, limit: int) -> list[Lease]:
    return [*engine.database.settled_since(time, limit), *engine.committer.unsaved_leases().values()]


async def usage(engine: Engine, start: int, end: int) -> list[tuple[str, Totals]]:
    """Leases may settle while the store is read, so those counted from memory are left out there."""
    manager = engine.manager
    live = manager.leases | engine.committer.unsaved_leases()
    uses = [use for lease in live.values() for use in uses_of(lease, manager.site, manager.now)]
    stored = await engine.in_background(partial(engine.database.usage, start, end, {use.lease for use in uses}))
    return stored + [(use.project, within(use, start, end)) for use in uses]
