"""The methods that change or end a lease."""

from haizea import Fault, FaultCode
from haizea._durations import format_duration
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.lease_view import View
from haizead.formats.recurrence import MAX_OCCURRENCES
from haizead.formats.request import MAX_VMS
from haizead.formats.validation import record
from haizead.model.lease import Change, Lease
from haizead.model.request import Request
from haizead.model.states import FINAL, MOVES
from haizead.scheduler.admitting.amender import ChangeRefusedError, resized
from haizead.service.api.access import Caller, Gate
from haizead.service.api.method import Fields, Method
from haizead.service.api.requests import require_size
from haizead.service.api.views import LiveViews
from haizead.service.engine import Engine

MOST_CHANGES = 1000

_ID = {"id": values.whole_number()}
_NEW = {
    "duration": values.duration(),
    "start": values.instant,
    "vms": values.whole_number(1, MAX_VMS),
    "bid": values.number(),
}


class ChangeApi:
    def __init__(self, engine: Engine, views: LiveViews, gate: Gate) -> None:
        self._engine = engine
        self._views = views
        self._gate = gate
        self.methods = {
            "lease.update": Method(record(_ID | _NEW | {"max": values.boolean}, required=["id"]), self._update),
            "lease.release": Method(record(_ID, required=["id"]), self._release),
            "lease.cancel": Method(record(_ID | {"series": values.boolean}, required=["id"]), self._cancel),
        }

    async def _update(self, fields: Fields, caller: Caller) -> View:
        """{id, duration, start, vms, bid, max}
        Changes the lease and returns it. With max, it lasts as long as fits, up to duration. Fault 409 says how much
        would fit, and leaves the lease as it was."""
        if not fields.keys() & _NEW and not fields.get("max"):
            raise InputError("say what is to change: duration, start, vms or bid")
        lease = await self._to_change(fields["id"], caller)
        old, wanted = lease.request, _wanted(lease, fields)
        if lease.state in FINAL and not (lease.original and wanted == old):  # a change may end it, and be repeated
            raise await self._conflict(f"lease {lease.id} has already finished, as {lease.state}")
        require_size(wanted, max(self._gate.limits["vms"], lease.demand.vms))
        if len(lease.changes) >= MOST_CHANGES:
            raise Fault(FaultCode.OVER_LIMIT, f"a lease is changed at most {MOST_CHANGES:,} times")
        try:
            if fields.get("max"):
                wanted = self._at_its_longest(lease, wanted, has_bound="duration" in fields)
            if wanted != old:
                self._engine.manager.amend(lease, wanted)
                self._record(lease, caller, _describe(old, wanted))
        except ChangeRefusedError as refusal:
            raise await self._conflict(_explain(lease, refusal)) from None
        return await self._reply(lease)

    async def _release(self, fields: Fields, caller: Caller) -> View:
        """{id}
        Ends a lease that has started, as done, and returns it."""
        lease = await self._to_change(fields["id"], caller)
        if "done" in MOVES[lease.state]:
            self._engine.manager.release(lease)
            self._record(lease, caller, "released")
        elif lease.state != "done":
            advice = "" if lease.state in FINAL else "; cancel it instead"
            raise await self._conflict(f"lease {lease.id} is {lease.state}, not active{advice}")
        return await self._reply(lease)

    async def _cancel(self, fields: Fields, caller: Caller) -> View:
        """{id, series}
        Cancels the lease, stops its VMs and returns it. Fault 409 if it has finished in another way. With series,
        cancels every unfinished occurrence of its series, and adds their ids as cancelled."""
        is_whole = fields.get("series")
        lease = await self._to_change(fields["id"], caller, or_series=bool(is_whole))
        if not is_whole:
            if lease.state in FINAL and lease.state != "cancelled":
                raise await self._conflict(f"lease {lease.id} has already finished, as {lease.state}")
            self._cancel_all([lease], caller)
            return await self._reply(lease)
        if lease.series is None:
            raise await self._conflict(f"lease {lease.id} is not part of a series")
        cancelled = self._cancel_all(self._occurrences(lease.series), caller)
        return await self._reply(lease) | {"cancelled": cancelled}

    def _occurrences(self, series: int) -> list[Lease]:
        near = map(self._engine.manager.leases.get, range(series, series + MAX_OCCURRENCES))
        return [each for each in near if each and each.series == series]

    def _cancel_all(self, leases: list[Lease], caller: Caller) -> list[int]:
        unfinished = [lease for lease in leases if lease.state not in FINAL]
        for lease in unfinished:
            self._engine.manager.cancel(lease)
            self._record(lease, caller, "cancelled")
        return [lease.id for lease in unfinished]

    def _at_its_longest(self, lease: Lease, wanted: Request, has_bound: bool) -> Request:
        refusal = self._engine.manager.refusal_of(lease, wanted)
        if not refusal and not has_bound:
            raise InputError("duration: nothing limits this lease, so say how long it is to last at most")
        if refusal and (refusal.longest or 0) <= lease.request.duration:
            raise refusal
        return wanted._replace(duration=refusal.longest) if refusal and refusal.longest else wanted

    async def _to_change(self, lease_id: int, caller: Caller, or_series: bool = False) -> Lease:
        await self._engine.writable()
        self._engine.refresh()
        if or_series and not self._engine.lease(lease_id) and (rest := self._occurrences(lease_id)):
            lease_id = rest[0].id  # the first has outlived its retention
        return self._views.find(lease_id, caller)

    def _record(self, lease: Lease, caller: Caller, what: str) -> None:
        lease.changes += (Change(self._engine.manager.now, caller.name, what),)

    async def _reply(self, lease: Lease) -> View:
        self._engine.settle()
        return await self._views.once_saved(self._views.view(lease))

    async def _conflict(self, message: str) -> Fault:
        await self._engine.saved()
        return Fault(FaultCode.CONFLICT, message)


def _wanted(lease: Lease, fields: Fields) -> Request:
    old = lease.request
    if "start" in fields and old.kind not in ("reservation", "deadline"):
        raise Fault(FaultCode.CONFLICT, f"start: lease {lease.id} is {old.kind}, and has no start to move")
    if "vms" in fields and len(old.groups) > 1:
        raise Fault(FaultCode.CONFLICT, f"vms: lease {lease.id} has several groups, and cannot be resized")
    duration = fields.get("duration", values.LONGEST_DURATION_S if fields.get("max") else old.duration)
    wanted = old._replace(duration=duration, start=fields.get("start", old.start), bid=fields.get("bid", old.bid))
    return resized(wanted, fields["vms"]) if "vms" in fields else wanted


def _describe(old: Request, new: Request) -> str:
    def facts(request: Request) -> dict[str, object]:
        start = request.start and values.iso_time(request.start)
        return {
            "duration": format_duration(request.duration),
            "start": start,
            "vms": request.groups[0].vms,
            "bid": request.bid,
        }

    before = facts(old)
    return "changed " + ", ".join(f"{name} to {value}" for name, value in facts(new).items() if value != before[name])


def _explain(lease: Lease, refusal: ChangeRefusedError) -> str:
    sentences = [f"lease {lease.id} is unchanged. {refusal}"]
    if refusal.longest == lease.request.duration:
        sentences.append("It cannot be made any longer.")
    elif refusal.longest:
        is_fixed = lease.run and lease.request.kind in ("reservation", "immediate") and not refusal.moves
        more = refusal.longest - lease.request.duration
        until = f", until {values.iso_time(lease.run.end + more)}" if lease.run and is_fixed else ""
        longest = f"{format_duration(refusal.longest)} ({refusal.longest} s)"
        sentences.append(f"The longest that fits is {longest}, which is {format_duration(more)} more{until}.")
    if refusal.most_vms:
        sentences.append(f"At most {refusal.most_vms} VM{'s' * (refusal.most_vms > 1)} would fit.")
    if refusal.earliest_start is not None:
        sentences.append(f"As asked, it would fit from {values.iso_time(refusal.earliest_start)}.")
    return " ".join(sentences)
