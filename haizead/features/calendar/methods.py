"""`site.calendar`."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from msgspec import Struct, to_builtins
from twisted.internet.defer import Deferred

from haizea.common.faults import Fault, FaultCode
from haizead.contract.fields import MomentOrNow
from haizead.contract.replies import RecordedLease, View
from haizead.features.calendar.view import MOST_LEASES, CalendarView
from haizead.features.leases.interface import as_seen_by
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.manager import Manager
from haizead.model import hostset
from haizead.model.booking import FOREVER
from haizead.model.outage import Outage
from haizead.runtime.caller import Caller
from haizead.runtime.commands import Commands
from haizead.runtime.lookup import Lookup
from haizead.runtime.method import method

USUAL_PERIOD_S = 86400
VIEWERS_AT_ONCE = 4  # each of whom has a large reply written, while the next calendar is drawn

_PUBLIC = ("id", "kind", "state", "vms", "start", "end")


class _Period(Struct, frozen=True):
    """As it was asked for."""

    start: MomentOrNow = "now"
    end: MomentOrNow | None = None

    def at(self, now: int) -> tuple[int, int]:
        start = now if isinstance(self.start, str) else self.start
        if (end := now if isinstance(self.end, str) else self.end) is None:
            end = start + USUAL_PERIOD_S
        if not 0 <= start < end:
            raise InputError("end: must be after the start, which is not before 1970")
        return start, end


class _Viewer(NamedTuple):
    caller: Caller
    drawn: Deferred[View]


class CalendarApi:
    """Draws one calendar at a time, for several who were waiting for its period when the drawing began."""

    def __init__(self, engine: Commands, lookup: Lookup, queue: Callable[[object, Caller], Awaitable[Any]]) -> None:
        self._engine = engine
        self._lookup = lookup
        self._queue = queue
        self._waiting: dict[_Period, list[_Viewer]] = {}
        self._is_drawing = False

    @method("site.calendar", "GET /calendar")
    async def _calendar(self, fields: _Period, caller: Caller) -> View:
        """Returns {now, start, end, hosts, bars, band, free, room, outages, leases, queue, is_cut}: what is on which
        hosts when, by default for the next day. Other projects' leases have only their id, kind, state, size and times.
        """
        queue = await self._queue({}, caller)
        drawn: Deferred[View] = Deferred()
        self._waiting.setdefault(fields, []).append(_Viewer(caller, drawn))
        if not self._is_drawing:
            Deferred.fromCoroutine(self._draw_for_those_waiting())
        plan = await drawn
        leases = await self._engine.in_slices(caller, (self._as_seen_by(caller, *lease) for lease in plan["leases"]))
        await self._engine.saved()
        caller.confirm()
        return plan | {"leases": leases, "queue": queue["leases"]}

    def _as_seen_by(self, caller: Caller, view: RecordedLease, whole: View) -> View:
        is_shown = caller.may_use(view.project)
        if not is_shown and caller.name in (view.user, *(view.seats or ())):
            lease = self._lookup.lease(view.id or 0)  # the name may be an earlier holder's
            is_shown = lease is not None and caller.may_see(lease)
        if not is_shown:
            return {name: getattr(view, name) for name in _PUBLIC}
        seen = as_seen_by(caller, view)
        return whole if seen is view else to_builtins(seen)

    async def _draw_for_those_waiting(self) -> None:
        self._is_drawing = True
        while self._waiting:
            waiting = self._waiting.pop(period := next(iter(self._waiting)))
            if later := waiting[VIEWERS_AT_ONCE:]:
                self._waiting[period] = later
            await self._draw_for(waiting[:VIEWERS_AT_ONCE], period)
        self._is_drawing = False

    async def _draw_for(self, viewers: list[_Viewer], period: _Period) -> None:
        try:
            plan = await self._draw(period, _still_there(viewers))
        except Exception as error:
            for viewer in viewers:
                viewer.drawn.errback(error)
        else:
            for viewer in viewers:
                viewer.drawn.callback(plan)

    async def _draw(self, period: _Period, caller: Caller) -> View:
        engine = self._engine
        view = await engine.in_background(partial(CalendarView, engine.manager.site))
        await engine.take_turn(caller)
        engine.run_due()
        manager, now = engine.manager, engine.manager.now
        start, end = period.at(now)
        live, outages = list(manager.leases.values()), [*_outages(manager)]
        has_more_past = self._lookup.has_settled_since(start, MOST_LEASES + 1)
        leases = chain(self._lookup.settled_since(start, MOST_LEASES), live)
        await engine.in_slices(caller, view.draw(leases, outages, (start, end), manager.view.gives_way_at))
        cut_at = start if has_more_past else view.cut_at
        moments = {
            "now": now,
            "start": start,
            "end": end,
            "cut_at": cut_at,
            "room_from": now if has_more_past else None,
        }
        times = {name: values.iso_time(time) for name, time in moments.items() if time is not None}
        parts = "hosts", "bars", "band", "free", "room", "outages"
        # Each is converted once for all who see the whole of it.
        shown = await engine.in_slices(caller, ((lease, to_builtins(lease)) for lease in view.leases))
        return times | {name: getattr(view, name) for name in parts} | {"leases": shown, "is_cut": cut_at is not None}


def _still_there(viewers: list[_Viewer]) -> Caller:
    for caller, _ in viewers:
        if not (caller.connection and caller.connection.is_closed):
            return caller
    raise Fault(FaultCode.INVALID, "the caller has hung up")


def _outages(manager: Manager) -> Iterator[tuple[Outage, str]]:
    """With their reasons. A host that does not answer is shown as out of use for good."""
    states = [*manager.hosts.health().items(), ("set aside", hostset.union(manager.hosts.reasons_set_aside))]
    yield from ((Outage(hosts, manager.now, FOREVER), state) for state, hosts in states)
    yield from ((drain, "drained") for drain in manager.hosts.drains)
    yield from ((window.outage, window.reason or "maintenance") for window in manager.hosts.windows)
