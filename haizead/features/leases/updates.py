"""The methods that change or end a lease."""

import json
from contextlib import suppress
from functools import partial
from hashlib import sha256

from msgspec.structs import replace

from haizea.common.faults import Fault, FaultCode
from haizead.contract import replies
from haizead.contract.calls import ById
from haizead.contract.fields import given
from haizead.features.leases import shapes
from haizead.features.leases.amending import amend, record_change
from haizead.features.leases.heartbeats import HeartbeatMonitor
from haizead.features.leases.views import LiveViews
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.recurrence import on_the_clocks
from haizead.manager import Manager
from haizead.model.lease import Lease
from haizead.model.notes import Receipt
from haizead.model.settings import UNLIMITED
from haizead.model.states import FINAL, TRANSITIONS
from haizead.runtime.background_planning import BackgroundPlanner
from haizead.runtime.caller import Caller
from haizead.runtime.commands import Commands
from haizead.runtime.limits import Limiter
from haizead.runtime.lookup import Lookup, occurrences
from haizead.runtime.method import PendingReply, method
from haizead.runtime.refusals import has_finished
from haizead.scheduler.admission.series import SlowSeriesError
from haizead.slots.effort import COMMAND_STEPS

CANCELLED_AT_ONCE = 25
CHANGED_DIRECTLY = 100  # occurrences; more, or fewer that prove slow, are changed on a copy

_LENGTHS = "duration", "extend_by", "end"
_CHANGES = *_LENGTHS, "start", "vms", "bid"


class UpdateApi:
    def __init__(
        self,
        engine: Commands,
        lookup: Lookup,
        limiter: Limiter,
        planner: BackgroundPlanner,
        views: LiveViews,
        heartbeats: HeartbeatMonitor,
    ) -> None:
        self._engine = engine
        self._lookup = lookup
        self._limiter = limiter
        self._planner = planner
        self._views = views
        self._heartbeats = heartbeats

    @method("lease.update", "PATCH /leases/{id}")
    async def _update(self, fields: shapes.Update, caller: Caller) -> PendingReply[replies.Lease]:
        """Changes the lease and returns it. With max, it lasts as long as fits, up to duration or extend_by. Fault 409
        says how much would fit, and leaves the lease as it was. With a request_id it is safe to send again. With
        later, the later occurrences of its series change with it, all or none, and it adds their ids as changed."""
        asked = given(fields)
        if asked.keys().isdisjoint(_CHANGES) and not fields.max:
            raise InputError("say what is to change: duration, start, vms or bid")
        if len(lengths := [name for name in _LENGTHS if name in asked]) > 1:
            raise InputError(f"{lengths[1]}: give either this or {lengths[0]}")
        if fields.later:
            return await self._update_with_later_ones(fields, caller)
        async with self._engine.command(caller, changes=True, searches=True):
            lease = caller.require_change(self._lookup.find(fields.id, caller))
            if not _was_made(lease, fields, caller):
                with self._limiter.searching(caller):
                    amend(self._engine.manager, lease, fields, caller.name, self._limiter.limits.vms)
                _give_receipt(lease, fields, caller)
        return self._views.reply(lease, caller)

    async def _update_with_later_ones(self, fields: shapes.Update, caller: Caller) -> PendingReply[replies.Lease]:
        engine, change = self._engine, partial(self._change_from, fields, caller)
        if fields.max:
            raise InputError("max: is for one lease, and not for later ones")
        with suppress(SlowSeriesError):
            async with engine.command(caller, changes=True, searches=True):
                lease = self._in_series(fields.id, caller)
                if lease.state in FINAL and not _was_made(lease, fields, caller):
                    raise has_finished(lease)
                with self._limiter.searching(caller):
                    changed = [] if lease.state in FINAL else change(engine.manager, COMMAND_STEPS)
            return self._views.reply(lease, caller, changed=changed)
        async with self._planner.reserved(changes=True):
            with self._limiter.searching(caller):
                changed = await self._planner.apply_to_copy(change, caller)
            return self._views.reply(self._lookup.lease(lease.id) or lease, caller, changed=changed)

    def _change_from(
        self, fields: shapes.Update, caller: Caller, manager: Manager, most_steps: int = UNLIMITED
    ) -> list[int]:
        """Each moves by as much on the clocks of the series' zone as the one that is named."""
        if not (first := manager.leases.get(fields.id)) or first.state in FINAL:
            raise Fault(FaultCode.CONFLICT, f"lease {fields.id} has already finished")
        leases, old, last_step = occurrences(manager, first), first.request, manager.view.effort_spent + most_steps
        if _was_made(first, fields, caller):
            return [lease.id for lease in leases]
        assert old.repeat
        assert old.start is not None
        # Each makes way for the one that takes its time.
        is_put_off = fields.start is not None and fields.start > old.start
        in_order = leases[::-1] if is_put_off else leases
        for lease in in_order:
            if most_steps != UNLIMITED and (len(leases) > CHANGED_DIRECTLY or manager.view.effort_spent > last_step):
                raise SlowSeriesError
            moved = partial(on_the_clocks, old.repeat.zone, lease.request.start or 0, old.start)
            times = {name: moved(time) for name, time in given(fields).items() if name in ("start", "end")}
            try:
                amend(
                    manager,
                    lease,
                    fields if lease is first else replace(fields, **times),
                    caller.name,
                    self._limiter.limits.vms,
                )
            except Fault as fault:
                when = values.iso_time(lease.request.start or 0)
                raise Fault(fault.code, f"no occurrence is changed, for that of {when}: {fault.message}") from None
        _give_receipt(first, fields, caller)
        return [lease.id for lease in leases]

    @method("lease.release", "POST /leases/{id}/release")
    async def _release(self, fields: ById, caller: Caller) -> PendingReply[replies.Lease]:
        """Ends a lease that has started, as done, and returns it."""
        async with self._engine.command(caller, changes=True):
            lease = caller.require_change(self._lookup.find(fields.id, caller))
            if "done" in TRANSITIONS[lease.state]:
                self._engine.manager.control.end(lease)
                record_change(self._engine.manager, lease, caller.name, "released")
            elif lease.state != "done":
                advice = "" if lease.state in FINAL else "; cancel it instead"
                raise Fault(FaultCode.CONFLICT, f"lease {lease.id} is {lease.state}, not active{advice}")
        return self._views.reply(lease, caller)

    @method("lease.end", "DELETE /leases/{id}")
    async def _end(self, fields: ById, caller: Caller) -> PendingReply[replies.Lease]:
        """Returns the lease: released if it has started, else cancelled, and unchanged if it is over."""
        async with self._engine.command(caller, changes=True):
            if (lease := caller.require_change(self._lookup.find(fields.id, caller))).state not in FINAL:
                manager = self._engine.manager
                manager.control.end(lease)
                record_change(manager, lease, caller.name, "released" if lease.state == "done" else "cancelled")
        return self._views.reply(lease, caller)

    @method("lease.heartbeat", "POST /leases/{id}/heartbeat")
    async def _heartbeat(self, fields: ById, caller: Caller) -> PendingReply[replies.Lease]:
        """Says that a lease with heartbeat is still wanted, and returns it, whatever its state."""
        if (lease := self._engine.manager.leases.get(fields.id)) and caller.require_change(lease):
            self._heartbeats.note(lease)  # before any wait for a turn
        async with self._engine.command(caller):
            lease = caller.require_change(self._lookup.find(fields.id, caller))
        return self._views.reply(lease, caller)

    @method("lease.cancel", "POST /leases/{id}/cancel")
    async def _cancel(self, fields: shapes.Cancellation, caller: Caller) -> PendingReply[replies.Lease]:
        """Cancels the lease, stops its VMs and returns it. Fault 409 if it has finished in another way. With series,
        cancels every unfinished occurrence of its series, and adds their ids as cancelled; with later, those from
        this one on."""
        if fields.series or fields.later:
            return await self._cancel_series(fields.id, caller, from_the_first=not fields.later)
        async with self._engine.command(caller, changes=True):
            lease = caller.require_change(self._lookup.find(fields.id, caller))
            if lease.state in FINAL and lease.state != "cancelled":
                raise has_finished(lease)
            self._cancel_all([lease], caller)
        return self._views.reply(lease, caller)

    async def _cancel_series(self, lease_id: int, caller: Caller, from_the_first: bool) -> PendingReply[replies.Lease]:
        """A long one goes in several commands, the earliest occurrences first."""
        engine, cancelled, lease = self._engine, [], None
        while True:
            async with engine.command(caller, changes=True):
                lease = (self._lookup.lease(lease.id) or lease) if lease else self._in_series(lease_id, caller)
                left = occurrences(engine.manager, lease, from_the_first)
                while left:
                    cancelled += self._cancel_all(left[:CANCELLED_AT_ONCE], caller)
                    del left[:CANCELLED_AT_ONCE]
                    if engine.is_time_up:
                        break
            if not left:
                return self._views.reply(lease, caller, cancelled=cancelled)
            await engine.saved()

    def _in_series(self, lease_id: int, caller: Caller) -> Lease:
        lease = caller.require_change(self._lookup.find_in_series(lease_id, caller))
        if lease.series is None:
            raise Fault(FaultCode.CONFLICT, f"lease {lease.id} is not part of a series")
        return lease

    def _cancel_all(self, leases: list[Lease], caller: Caller) -> list[int]:
        unfinished = [lease for lease in leases if lease.state not in FINAL]
        for lease in unfinished:
            self._engine.manager.control.cancel(lease)
            record_change(self._engine.manager, lease, caller.name, "cancelled")
        return [lease.id for lease in unfinished]


def _receipt(fields: shapes.Update, caller: Caller) -> Receipt | None:
    if fields.request_id is None:
        return None
    asked = sorted((name, value) for name, value in given(fields).items() if value is not False)
    return Receipt(caller.id, fields.request_id, sha256(json.dumps(asked).encode()).hexdigest()[:16])


def _give_receipt(lease: Lease, fields: shapes.Update, caller: Caller) -> None:
    if (receipt := _receipt(fields, caller)) and not lease.settled:  # one that is over is not stored again
        lease.set_notes(receipts=(*lease.notes.receipts, receipt))


def _was_made(lease: Lease, fields: shapes.Update, caller: Caller) -> bool:
    if not (receipt := _receipt(fields, caller)):
        return False
    earlier = next((each for each in lease.notes.receipts if each[:2] == receipt[:2]), None)
    if earlier and earlier != receipt:
        raise Fault(FaultCode.CONFLICT, f"request_id: lease {lease.id} was changed with it, by a different request")
    return bool(earlier)
