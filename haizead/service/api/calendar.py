"""`site.calendar`."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from heapq import nsmallest
from itertools import accumulate, chain
from typing import Any

from haizead.formats import values
from haizead.formats.bars import ON_THE_WAY, Bar, Layout
from haizead.formats.errors import InputError
from haizead.formats.lease_view import LeaseViewer, View
from haizead.formats.request import now_or
from haizead.formats.validation import record
from haizead.manager import Manager
from haizead.model import hostset
from haizead.model.booking import FOREVER
from haizead.model.hostset import HostSet
from haizead.model.lease import Lease
from haizead.model.resources import in_user_units
from haizead.model.site import Site
from haizead.service import lookup
from haizead.service.api.access import Caller
from haizead.service.api.method import Fields, Method
from haizead.service.engine import Engine

MOST_LEASES = 5000
LEASES_PER_TURN = 250
USUAL_PERIOD_S = 86400

_PUBLIC = ("id", "kind", "state", "vms", "start", "end")
_PERIOD = record({"start": now_or(values.instant), "end": now_or(values.instant)})


class CalendarApi:
    def __init__(self, engine: Engine, queue: Callable[[Fields, Caller], Awaitable[Any]]) -> None:
        self._engine = engine
        self._queue = queue
        self.methods = {"site.calendar": Method(_PERIOD, self._calendar)}

    async def _calendar(self, fields: Fields, caller: Caller) -> View:
        """{start, end}
        Returns {now, start, end, hosts, bars, free, leases, queue, is_cut}: what is on which hosts when, by default
        for the next day. Other projects' leases have only their id, kind, state, size and times."""
        engine = self._engine
        engine.refresh()
        manager, site, now = engine.manager, engine.manager.site, engine.manager.now
        start = now if fields.get("start", "now") == "now" else fields["start"]
        if (end := fields.get("end", start + USUAL_PERIOD_S)) == "now":
            end = now
        if not 0 <= start < end:
            raise InputError("end: must be after the start, which is not before 1970")
        leases = {
            lease.id: lease
            for lease in chain(lookup.settled_since(engine, start, MOST_LEASES), manager.leases.values())
        }
        timed = ((_first_moment(lease, start, end), key) for key, lease in leases.items())
        chosen = nsmallest(MOST_LEASES + 1, (each for each in timed if each[0] < end))
        closed, views, shown = _closed(manager, start, end), [], []
        in_seconds, in_iso = LeaseViewer(site.names, int), LeaseViewer(site.names, values.iso_time)
        for count, (_, key) in enumerate(chosen[:MOST_LEASES], 1):
            views.append(in_seconds.view(leases[key]))
            view = in_iso.view(leases[key])
            shown.append(view if caller.may_use(view["project"]) else {name: view.get(name) for name in _PUBLIC})
            if not count % LEASES_PER_TURN:
                await engine.pause()
        chart = await engine.in_background(partial(_chart, site, views, closed, start, end))
        queue = await self._queue({}, caller)
        period = {name: values.iso_time(time) for name, time in (("now", now), ("start", start), ("end", end))}
        return period | chart | {"leases": shown, "queue": queue["leases"], "is_cut": len(chosen) > MOST_LEASES}


def _closed(manager: Manager, start: int, end: int) -> list[tuple[str, int, int]]:
    """A host that does not answer is shown as out of use for good."""
    periods: defaultdict[tuple[int, int], HostSet] = defaultdict(HostSet)
    silent = periods[max(manager.now, start), end] = sum(manager.health().values())
    for hosts, first, last in manager.drains:
        periods[max(first, start), min(last, end)] |= hosts & ~silent
    return [(manager.site.names.format(hosts), *span) for span, hosts in periods.items() if hosts and span[0] < span[1]]


def _first_moment(lease: Lease, start: int, end: int) -> int:
    """At which it has something to show in the period."""
    spans = (
        (min([run.booking.start, *(step.start for step in run.steps)]), max(run.booking.end, run.vacated or 0))
        for run in (*lease.runs, *lease.later_runs)
    )
    return min((first for first, last in spans if first < end and last > start), default=FOREVER)


def _chart(site: Site, views: list[View], closed: list[tuple[str, int, int]], start: int, end: int) -> View:
    name_at = site.names.names.__getitem__
    layout = Layout(
        (map(name_at, hostset.positions(kind.hosts)), in_user_units(kind.resources)) for kind in site.classes
    )
    for view in views:
        layout.add(view)
    outs = [Bar(0, "out", first, last, *rows) for hosts, first, last in closed for rows in layout.spans_of(hosts)]
    bars = [bar for bar in layout.bars() if bar.start < end and bar.end > start]
    free = [(time, cores) for time, cores in _free(layout, outs, bars, start) if time < end]
    return {"hosts": layout.hosts, "bars": outs + bars, "free": free}


def _free(layout: Layout, outs: list[Bar], bars: list[Bar], start: int) -> Iterator[tuple[int, float]]:
    """From each time on, how many cores are neither booked nor out of use."""
    changes: defaultdict[int, float] = defaultdict(float, {start: layout.total("cpu")})

    def take(bar: Bar, sign: int) -> None:
        if max(start, bar.start) < bar.end and bar.top < bar.bottom:
            changes[max(start, bar.start)] -= sign * layout.cores_in(bar)
            changes[bar.end] += sign * layout.cores_in(bar)

    for out in outs:
        take(out, 1)
    for bar in (bar for bar in bars if bar.what not in ON_THE_WAY):
        take(bar, 1)
        for out in outs:  # a lease may stay on a host that is drained
            shared = max(bar.start, out.start), min(bar.end, out.end)
            take(Bar(0, "", *shared, max(bar.top, out.top), min(bar.bottom, out.bottom)), -1)
    times = sorted(changes)
    return zip(times, (max(0.0, round(level, 1)) for level in accumulate(map(changes.__getitem__, times))), strict=True)
