"""The methods that change or end a lease."""

import json
from hashlib import sha256

from haizea import Fault, FaultCode
from haizea._durations import format_duration
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.recurrence import MAX_OCCURRENCES
from haizead.formats.request import MAX_VMS
from haizead.formats.validation import record
from haizead.model.lease import Change, Lease, Receipt
from haizead.model.request import Request
from haizead.model.states import FINAL, TRANSITIONS
from haizead.scheduler.admission.updates import ChangeRefusedError, resized
from haizead.scheduler.placement.reasons import CUT_SHORT
from haizead.service.api.access import AccessControl
from haizead.service.api.method import Fields, Method, PendingReply
from haizead.service.api.requests import moment, require_size
from haizead.service.api.views import LiveViews
from haizead.service.caller import Caller
from haizead.service.engine import Engine

MOST_CHANGES = 1000
CANCELLED_AT_ONCE = 25

_ID = {"id": values.whole_number()}
_NEW = {
    "duration": values.duration(),
    "extend_by": values.duration(least=0),
    "start": moment,
    "vms": values.whole_number(1, MAX_VMS),
    "bid": values.number(),
}
_UPDATE = record(_ID | _NEW | {"max": values.boolean, "request_id": values.word}, required=["id"])


class UpdateApi:
    def __init__(self, engine: Engine, views: LiveViews, access: AccessControl) -> None:
        self._engine = engine
        self._views = views
        self._access = access
        self.methods = {
            "lease.update": Method(_UPDATE, self._update),
            "lease.release": Method(record(_ID, required=["id"]), self._release),
            "lease.cancel": Method(record(_ID | {"series": values.boolean}, required=["id"]), self._cancel),
        }

    async def _update(self, fields: Fields, caller: Caller) -> PendingReply:
        """{id, duration, extend_by, start, vms, bid, max, request_id}
        Changes the lease and returns it. With max, it lasts as long as fits, up to duration or extend_by. Fault 409
        says how much would fit, and leaves the lease as it was. With a request_id it is safe to send again."""
        if not fields.keys() & _NEW and not fields.get("max"):
            raise InputError("say what is to change: duration, start, vms or bid")
        if "duration" in fields and "extend_by" in fields:
            raise InputError("extend_by: give either this or duration")
        receipt = _receipt(fields, caller)
        async with self._engine.command(caller, changes=True, searches=True):
            lease = self._views.find(fields["id"], caller)
            if not receipt or not _was_made(lease, receipt):
                with self._access.searching(caller):
                    self._amend(lease, fields, caller)
                if receipt and not lease.settled:  # one that is over is not stored again
                    lease.annotate(receipts=(*lease.receipts, receipt))
        return self._views.reply(lease)

    def _amend(self, lease: Lease, fields: Fields, caller: Caller) -> None:
        old, wanted = lease.request, _wanted(lease, fields)
        if lease.state in FINAL and not (lease.original and wanted == old):  # a change may end it, and be repeated
            raise _finished(lease)
        require_size(wanted, max(self._access.limits.vms, lease.demand.vms))
        if max(len(lease.changes), len(lease.receipts)) >= MOST_CHANGES:
            raise Fault(FaultCode.OVER_LIMIT, f"a lease is changed at most {MOST_CHANGES:,} times")
        try:
            if fields.get("max"):
                wanted = self._at_its_longest(lease, wanted, has_bound="duration" in fields or "extend_by" in fields)
            if wanted != old:
                self._engine.manager.amend(lease, wanted)
                self._record(lease, caller, _describe(old, wanted))
        except ChangeRefusedError as refusal:
            raise Fault(FaultCode.CONFLICT, _explain(lease, refusal, is_for_max=bool(fields.get("max")))) from None

    async def _release(self, fields: Fields, caller: Caller) -> PendingReply:
        """{id}
        Ends a lease that has started, as done, and returns it."""
        async with self._engine.command(caller, changes=True):
            lease = self._views.find(fields["id"], caller)
            if "done" in TRANSITIONS[lease.state]:
                self._engine.manager.release(lease)
                self._record(lease, caller, "released")
            elif lease.state != "done":
                advice = "" if lease.state in FINAL else "; cancel it instead"
                raise Fault(FaultCode.CONFLICT, f"lease {lease.id} is {lease.state}, not active{advice}")
        return self._views.reply(lease)

    async def _cancel(self, fields: Fields, caller: Caller) -> PendingReply:
        """{id, series}
        Cancels the lease, stops its VMs and returns it. Fault 409 if it has finished in another way. With series,
        cancels every unfinished occurrence of its series, and adds their ids as cancelled."""
        if fields.get("series"):
            return await self._cancel_series(fields["id"], caller)
        async with self._engine.command(caller, changes=True):
            lease = self._views.find(fields["id"], caller)
            if lease.state in FINAL and lease.state != "cancelled":
                raise _finished(lease)
            self._cancel_all([lease], caller)
        return self._views.reply(lease)

    async def _cancel_series(self, lease_id: int, caller: Caller) -> PendingReply:
        """A long one goes in several commands, the earliest occurrences first."""
        engine, cancelled, lease = self._engine, [], None
        while True:
            async with engine.command(caller, changes=True):
                lease = (engine.lease(lease.id) or lease) if lease else self._in_series(lease_id, caller)
                assert lease.series
                left = [each for each in self._occurrences(lease.series) if each.state not in FINAL]
                while left:
                    cancelled += self._cancel_all(left[:CANCELLED_AT_ONCE], caller)
                    del left[:CANCELLED_AT_ONCE]
                    if engine.slicer.is_time_up:
                        break
            if not left:
                return self._views.reply(lease, cancelled=cancelled)
            await engine.saved()

    def _in_series(self, lease_id: int, caller: Caller) -> Lease:
        if not self._engine.lease(lease_id) and (rest := self._occurrences(lease_id)):
            lease_id = rest[0].id  # the first has outlived its retention
        lease = self._views.find(lease_id, caller)
        if lease.series is None:
            raise Fault(FaultCode.CONFLICT, f"lease {lease.id} is not part of a series")
        return lease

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

    def _record(self, lease: Lease, caller: Caller, what: str) -> None:
        lease.annotate(changes=(*lease.changes, Change(self._engine.manager.now, caller.name, what)))


def _receipt(fields: Fields, caller: Caller) -> Receipt | None:
    if "request_id" not in fields:
        return None
    asked = sorted((name, value) for name, value in fields.items() if value is not False)
    return Receipt(caller.name, fields["request_id"], sha256(json.dumps(asked).encode()).hexdigest()[:16])


def _was_made(lease: Lease, receipt: Receipt) -> bool:
    earlier = next((each for each in lease.receipts if each[:2] == receipt[:2]), None)
    if earlier and earlier != receipt:
        raise Fault(FaultCode.CONFLICT, f"request_id: lease {lease.id} was changed with it, by a different request")
    return bool(earlier)


def _finished(lease: Lease) -> Fault:
    return Fault(FaultCode.CONFLICT, f"lease {lease.id} has already finished, as {lease.state}")


def _wanted(lease: Lease, fields: Fields) -> Request:
    old = lease.request
    if "start" in fields and old.kind not in ("reservation", "deadline"):
        raise Fault(FaultCode.CONFLICT, f"start: lease {lease.id} is {old.kind}, and has no start to move")
    if "vms" in fields and len(old.groups) > 1:
        raise Fault(FaultCode.CONFLICT, f"vms: lease {lease.id} has several groups, and cannot be resized")
    duration = fields.get("duration", values.LONGEST_DURATION_S if fields.get("max") else old.duration)
    if "extend_by" in fields:
        duration = old.duration + fields["extend_by"]
        if duration > values.LONGEST_DURATION_S and not fields.get("max"):
            raise InputError(f"extend_by: a lease lasts at most {format_duration(values.LONGEST_DURATION_S)}")
        duration = min(duration, values.LONGEST_DURATION_S)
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


def _explain(lease: Lease, refusal: ChangeRefusedError, is_for_max: bool) -> str:
    sentences = [f"lease {lease.id} is unchanged. {refusal}"]
    if refusal.longest == lease.request.duration:
        sentences.append(
            "No way was found to make it longer." if refusal.was_cut_short else "It cannot be made any longer."
        )
    elif refusal.longest:
        is_fixed = lease.run and lease.request.kind in ("reservation", "immediate") and not refusal.moves
        more = refusal.longest - lease.request.duration
        until = f", until {values.iso_time(lease.run.end + more)}" if lease.run and is_fixed else ""
        longest = f"{format_duration(refusal.longest)} ({refusal.longest} s)"
        sentences.append(f"The longest that fits is {longest}, which is {format_duration(more)} more{until}.")
    if refusal.most_vms:
        sentences.append(f"At most {refusal.most_vms} VM{'s' * (refusal.most_vms > 1)} would fit.")
    if refusal.earliest_start is not None and not is_for_max:
        sentences.append(f"As asked, it would fit from {values.iso_time(refusal.earliest_start)}.")
    return " ".join(sentences + [CUT_SHORT] * refusal.was_cut_short)
