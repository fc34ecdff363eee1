"""Finds leases wherever they are: with the manager, on their way to disk, or in the store."""

from collections.abc import Iterator, Sequence
from itertools import chain, starmap

from haizead.formats.recurrence import MAX_OCCURRENCES
from haizead.manager import Manager
from haizead.model.lease import Lease
from haizead.model.states import FINAL
from haizead.model.usage import Totals, uses_of, within
from haizead.service.caller import Caller
from haizead.service.engine import Engine
from haizead.store.lease_filter import LeaseFilter

READ_AT_ONCE = 25


def lease_for(engine: Engine, user: str, request_id: str) -> Lease | None:
    lease_id = engine.committer.unsaved_id_for((user, request_id)) or engine.database.lease_id_for(user, request_id)
    return engine.lease(lease_id) if lease_id else None


def occurrences(manager: Manager, lease: Lease, from_the_first: bool = False) -> list[Lease]:
    """The unfinished ones of its series, from it on. A lease with no series is its own only one."""
    first = lease.series or lease.id
    ids = range(first if from_the_first else lease.id, first + (MAX_OCCURRENCES if lease.series else 1))
    near = filter(None, map(manager.leases.get, ids))
    return [each for each in near if each.series == lease.series and each.state not in FINAL]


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


async def usage(
    engine: Engine, caller: Caller, periods: Sequence[tuple[int, int]]
) -> list[list[tuple[str, str, Totals]]]:
    """For each period, by project and user. Leases may settle meanwhile, so the store leaves out those in memory."""
    manager = engine.manager
    live = {**manager.leases, **engine.committer.unsaved_leases()}
    of_each = await engine.in_slices(caller, (uses_of(lease, manager.site, manager.now) for lease in live.values()))
    uses = list(chain.from_iterable(of_each))

    def in_period(start: int, end: int) -> list[tuple[str, str, Totals]]:
        stored = engine.database.usage(start, end, {use.lease for use in uses})
        return stored + [(use.project, use.user, within(use, start, end)) for use in uses]

    return await engine.in_background(lambda: list(starmap(in_period, periods)))
