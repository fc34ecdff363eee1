"""`lease.create`."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from haizea.common.durations import format_duration
from haizea.common.faults import Fault, FaultCode
from haizead.accounting.prices import total_cost
from haizead.contract import replies
from haizead.contract.calls import NewLease
from haizead.contract.replies import View
from haizead.features.images.interface import ImagesForRequests
from haizead.features.leases.heartbeats import HeartbeatMonitor
from haizead.features.leases.requests import require_series_size, require_size
from haizead.features.leases.views import LiveViews
from haizead.features.users.interface import Users
from haizead.formats import user_data, values
from haizead.formats.errors import InputError
from haizead.formats.recurrence import periods_of
from haizead.manager import Manager
from haizead.model.identities import name_of
from haizead.model.lease import Lease
from haizead.model.notes import Change
from haizead.model.request import Image, Request
from haizead.model.roles import Role
from haizead.model.settings import UNLIMITED
from haizead.runtime.background_planning import BackgroundPlanner
from haizead.runtime.caller import Caller
from haizead.runtime.commands import Commands
from haizead.runtime.limits import Limiter
from haizead.runtime.lookup import Lookup
from haizead.runtime.method import Creation, PendingReply, method
from haizead.runtime.refusals import require_listed
from haizead.scheduler.admission.series import Period, SlowSeriesError
from haizead.slots.effort import COMMAND_STEPS

LONGEST_DIRECT_SERIES = 200  # occurrences times groups; a longer one, or one that proves slow, is booked on a copy


class CreateApi:
    def __init__(
        self,
        engine: Commands,
        lookup: Lookup,
        limiter: Limiter,
        planner: BackgroundPlanner,
        users: Users,
        images: ImagesForRequests,
        views: LiveViews,
        heartbeats: HeartbeatMonitor,
    ) -> None:
        self._engine = engine
        self._lookup = lookup
        self._limiter = limiter
        self._planner = planner
        self._users = users
        self._images = images
        self._views = views
        self._heartbeats = heartbeats
        self.request_steps: list[Callable[[Caller, NewLease], NewLease]] = []

    @method("lease.create", "POST /leases", creates=Creation(stored="Stored, even if rejected", not_stored="A dry run"))
    async def _create(self, fields: NewLease, caller: Caller) -> replies.Lease | PendingReply[replies.Lease]:
        """Asks for a lease and returns it. One that does not fit has state 'rejected' and a reason. If it would
        cost more than max_cost, such as the total_cost of a dry run, that is fault 409."""
        request = user_data.tidied(self._request_for(caller, fields))
        if request.user_data_length():
            await self._engine.in_slices(caller, user_data.checking(request))
        engine, is_dry = self._engine, fields.dry_run
        periods = await self._periods(request) if request.repeat else []
        book = partial(
            _book, request=request, periods=periods, by=None if is_dry else caller.name, max_cost=fields.max_cost
        )
        if len(periods) * len(request.groups) <= LONGEST_DIRECT_SERIES:
            with suppress(SlowSeriesError):
                async with engine.command(caller, changes=not is_dry, searches=True):
                    if earlier := self._earlier_or_check(request, caller, periods):
                        leases = [earlier]
                    else:
                        with self._limiter.searching(caller):
                            leases = book(engine.manager, most_steps=COMMAND_STEPS)
                return await self._reply(leases, periods, caller, is_dry and not earlier)
        async with (planner := self._planner).reserved(changes=not is_dry):
            async with engine.command(caller):
                earlier = self._earlier_or_check(request, caller, periods)
            if earlier:
                leases = [earlier]
            else:
                with self._limiter.searching(caller):
                    leases = await (planner.dry_run(book) if is_dry else planner.apply_to_copy(book, caller))
            return await self._reply(leases, periods, caller, is_dry and not earlier)

    def _request_for(self, caller: Caller, fields: NewLease) -> Request:
        project, users = fields.project or caller.default_project, self._users
        fields = replace(fields, duration=_duration_of(fields, int(self._engine.clock.seconds())))
        owner_id = caller.id
        if fields.for_user and fields.for_user != caller.name:
            caller.require_role(project, Role.MANAGER)
            (owner_id,) = users.ids_in(project, [fields.for_user], "for_user")
        for step in self.request_steps:
            fields = step(caller, fields)
        request = self._images.request_for(caller, fields)._replace(user=owner_id)
        if request.check_in or request.kind not in ("reservation", "immediate"):
            return request
        lineage = self._engine.manager.site.projects.lineage(request.project)
        return request._replace(check_in=next((each.check_in for each in lineage if each.check_in), None))

    def _earlier_or_check(self, request: Request, caller: Caller, periods: list[Period]) -> Lease | None:
        """The lease that was made with its request id or, if it is new and within the limits, None."""
        owner_ids = self._ids_of_owner(request)
        lease = None if request.request_id is None else self._lookup.lease_for(owner_ids, request.request_id)
        if lease and _as_asked(lease.original or lease.request, lease) != _as_asked(request, lease):
            raise Fault(FaultCode.CONFLICT, f"request_id: lease {lease.id} was made with it, by a different request")
        if not lease:
            if request.end is not None and request.end <= self._engine.manager.now:
                raise InputError("end: it is in the past")
            self._check_limits(request, caller, len(periods) or 1)
            self._check_disks(request, caller, periods)
            self._images.require_still_there(request)
        return lease

    def _ids_of_owner(self, request: Request) -> tuple[str, ...]:
        return self._users.ids_of(name_of(request.user))

    def _check_disks(self, request: Request, caller: Caller, periods: list[Period]) -> None:
        manager = self._engine.manager
        if request.disks and (disks := manager.disks.kept.named(request.project, request.disks)):
            caller.require_disks(disks)
            is_the_owners = disks.seats or disks.user in (*self._ids_of_owner(request), "")
            if not caller.owns(request.user) and not is_the_owners:
                whose = f"{name_of(disks.user)}'s, and not {name_of(request.user)}'s"
                if name_of(disks.user) == name_of(request.user):
                    whose = f"those of an earlier {name_of(disks.user)}"
                raise Fault(FaultCode.CONFLICT, f"disks: {disks.name} are {whose}")
            may_skip = request.repeat and request.repeat.skip_clashes
            if not may_skip and (rival := manager.disks.rival_for(request, periods)):
                raise Fault(FaultCode.CONFLICT, f"disks: lease {rival.id} could use {disks.name} at the same time")

    async def _periods(self, request: Request) -> list[Period]:
        if request.kind != "reservation" or request.start is None:
            raise InputError("repeat: is for a reservation, so give a start that is a time, and no deadline")
        if request.heartbeat:
            raise InputError("heartbeat: is for one lease, and not for a series")
        if request.start < 0:
            raise InputError("start: it is in the past")
        return await self._engine.in_background(partial(periods_of, request))

    def _check_limits(self, request: Request, caller: Caller, leases: int) -> None:
        require_listed(self._engine.manager.site.projects, request.project)
        limits = self._limiter.limits
        require_size(request, limits.vms)
        require_series_size(leases * request.text_length(), leases * len(request.seats or ()))
        if not caller.is_admin and self._lookup.unfinished_of(request.user) + leases > limits.leases:
            most = f"{limits.leases:,} leases queued, booked or running"
            raise Fault(FaultCode.OVER_LIMIT, f"a user may have {most} (limits.leases)")

    async def _reply(
        self, leases: list[Lease], periods: list[Period], caller: Caller, is_preview: bool
    ) -> replies.Lease | PendingReply[replies.Lease]:
        lease = leases[0]
        if not is_preview:
            self._heartbeats.note(lease)
            return self._views.reply(lease, caller, **_occurrences(lease, periods))
        manager = self._engine.manager
        view = self._views.preview(lease, **_occurrences(lease, periods))
        if lease.bill.price is not None:
            view.total_cost = total_cost(leases)
        if lease.state == "queued":
            reason, now = manager.view.why_waiting(lease), manager.now
            await self._views.add_estimates([view], manager.view.forecast(newcomer=lease), caller)
            if view.expected_start != values.iso_time(now):
                view.reason = reason
        await self._engine.saved()
        return replace(view, id=None, series=None, charge=0)


def _duration_of(fields: NewLease, now: int) -> int:
    """From now, it is only a first guess."""
    if fields.end is None:
        if fields.duration is None:
            raise InputError("duration: is required")
        return fields.duration
    if fields.start is None or fields.duration is not None or fields.deadline is not None:
        raise InputError("end: goes with a start, in place of a duration, and with no deadline")
    duration = max(1, fields.end - now) if fields.start == "now" else fields.end - fields.start
    if not 0 < duration <= values.LONGEST_DURATION_S:
        raise InputError(f"end: must be after the start, by at most {format_duration(values.LONGEST_DURATION_S)}")
    return duration


def _book(
    manager: Manager,
    request: Request,
    periods: list[Period],
    by: str | None,
    max_cost: float | None,
    most_steps: int = UNLIMITED,
) -> list[Lease]:
    """Returns one lease, or those of a series. With nobody to book it `by`, it is a dry run."""
    if periods:
        leases = manager.requests.submit_series(request, periods, by is None, most_steps)
    else:
        request = manager.requests.fitted_to_its_end(request)
        leases = [manager.requests.preview(request) if by is None else manager.submit(request)]
    if max_cost is not None and leases[0].state != "rejected" and (cost := total_cost(leases)) > max_cost:
        raise Fault(FaultCode.CONFLICT, f"max_cost: it costs {cost:.10g} now, so nothing is booked")
    if by is None:
        return leases
    for lease in leases:
        lease.set_notes(changes=(Change(manager.now, by, "created"),))
    return leases


def _occurrences(lease: Lease, periods: list[Period]) -> View:
    if not lease.series:
        return {}
    skipped, spell = dict(lease.skipped), values.iso_time
    view: View = {"occurrences": [spell(start) for start, _ in periods if start not in skipped]}
    if lease.request.repeat and lease.request.repeat.skip_clashes:
        view |= {"skipped": [*map(spell, skipped)], "why_skipped": [*skipped.values()]}
    return view


def _as_asked(request: Request, lease: Lease) -> Request:
    """The size of a catalogue's image may change between a request and its retry, as does the time until its end."""
    request = request.without_secrets() if lease.settled else request
    setups = request.setups and tuple(setup._replace(image=_sizeless(setup.image)) for setup in request.setups)
    duration = 0 if request.end else request.duration
    return request._replace(image=_sizeless(request.image), setups=setups, disk_sizes=None, duration=duration, user="")


def _sizeless(image: Image | None) -> Image | None:
    return image and image._replace(size_mib=0)
