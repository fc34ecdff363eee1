"""Finds leases wherever they are: with the manager, on their way to disk, or in the store."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, starmap

from haizead.accounting.usage import Totals, uses_of, within
from haizead.formats.recurrence import MAX_OCCURRENCES
from haizead.manager import Manager
from haizead.model.lease import Lease
from haizead.model.states import FINAL
from haizead.runtime.caller import Caller
from haizead.runtime.engine import Engine
from haizead.store.lease_filter import LeaseFilter

READ_AT_ONCE = 25
SEARCHED_AT_ONCE = 2000  # ids


def lease_for(engine: Engine, user_ids: Iterable[str], request_id: str) -> Lease | None:
    for user in user_ids:
        lease_id = engine.committer.unsaved_id_for((user, request_id)) or engine.database.lease_id_for(user, request_id)
        if lease_id:
            return engine.lease(lease_id)
    return None


def occurrences(manager: Manager, lease: Lease, from_the_first: bool = False) -> list[Lease]:
    """The unfinished ones of its series, from it on. A lease with no series is its own only one."""
    first = lease.series or lease.id
    ids = range(first if from_the_first else lease.id, first + (MAX_OCCURRENCES if lease.series else 1))
    near = filter(None, map(manager.leases.get, ids))
    return [each for each in near if each.series == lease.series and each.state not in FINAL]


def page(engine: Engine, wanted: LeaseFilter, after: int, limit: int) -> Iterator[Lease | None]:
    """Reads a few at a time, so that it can be gone through in slices. None ends each step."""
    stop = engine.manager.next_id
    ids = range(min(after or stop, stop) - 1, 0, -1) if wanted.newest_first else range(after + 1, stop)
    while limit and (ids := _from_the_next_lease(engine, ids)):
        part, size = ids[: SEARCHED_AT_ONCE if wanted.search or wanted.at_risk else None], min(limit, READ_AT_ONCE)
        leases = _page(engine, wanted, part, size)
        yield from leases
        yield None
        ids, limit = ids[ids.index(leases[-1].id) + 1 if len(leases) == size else len(part) :], limit - len(leases)


def _from_the_next_lease(engine: Engine, ids: range) -> range:
    """A restore leaves millions of ids unused."""
    if not ids or ids[0] in engine.manager.leases:
        return ids
    unsaved = (key for key in engine.committer.unsaved_leases() if key in ids)
    found = [*unsaved, *filter(None, [engine.database.first_lease_in(ids)])]
    return ids[min(map(ids.index, found), default=len(ids)) :]


def _page(engine: Engine, wanted: LeaseFilter, ids: range, limit: int) -> list[Lease]:
    """While the store is down, the leases that have moved on since are shown as they are now."""
    if wanted.at_risk:
        return [*filter(wanted.matches, filter(None, map(engine.manager.leases.get, ids)))][:limit]
    unsaved = engine.committer.unsaved_leases() if engine.store_is_down else {}
    stored = engine.database.list_leases(wanted, ids, limit + len(unsaved))
    leases = [lease for lease in stored if lease.id not in unsaved] + [
        lease for lease in unsaved.values() if lease.id in ids and wanted.matches(lease)
    ]
    return sorted(leases, key=lambda lease: lease.id * ids.step)[:limit]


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
