"""`lease.create`."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from haizea import Fault, FaultCode
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.lease_view import View
from haizead.formats.recurrence import check_repeat, occurrences
from haizead.formats.request import request_fields
from haizead.formats.validation import record
from haizead.manager import Manager
from haizead.model.lease import Change, Lease
from haizead.model.request import Image, Request
from haizead.model.settings import UNLIMITED
from haizead.scheduler.admission.series import SlowSeriesError
from haizead.service import lookup
from haizead.service.api.access import AccessControl
from haizead.service.api.method import Fields, Method, PendingReply
from haizead.service.api.request_images import RequestImages
from haizead.service.api.requests import moment, require_listed, require_size
from haizead.service.api.views import LiveViews
from haizead.service.background_planning import BackgroundPlanner, Snapshot
from haizead.service.caller import Caller
from haizead.service.engine import Engine
from haizead.slots.effort import COMMAND_STEPS

MOST_TEXT_IN_A_SERIES = 2_000_000
LONGEST_DIRECT_SERIES = 200  # occurrences times groups; a longer one, or one that proves slow, is booked on a copy

_CREATE = record(request_fields(moment) | {"repeat": check_repeat, "dry_run": values.boolean}, required=["duration"])


class CreateApi:
    def __init__(
        self, engine: Engine, views: LiveViews, images: RequestImages, access: AccessControl, planner: BackgroundPlanner
    ) -> None:
        self._planner = planner
        self._engine = engine
        self._views = views
        self._images = images
        self._access = access
        self.methods = {"lease.create": Method(_CREATE, self._create)}

    async def _create(self, fields: Fields, caller: Caller) -> View | PendingReply:
        """{duration, vms, resources, groups, start, deadline, repeat, preemptible, image,
        where, spread, together, exclusive, $fields, dry_run}
        Asks for a lease and returns it. One that does not fit has state 'rejected' and a reason."""
        request = self._images.request_for(caller, fields)
        engine, is_dry = self._engine, bool(fields.get("dry_run"))
        starts = await self._starts(request) if request.repeat else []
        book = partial(_book, request=request, starts=starts, is_dry=is_dry)
        if len(starts) * len(request.groups) <= LONGEST_DIRECT_SERIES:
            with suppress(SlowSeriesError):
                async with engine.command(caller, changes=not is_dry, searches=True):
                    if not (lease := (earlier := self._earlier_or_check(request, caller, starts))):
                        with self._access.searching(caller):
                            lease = book(engine.manager, most_steps=COMMAND_STEPS)
                return await self._reply(lease, starts, caller, is_dry and not earlier)
        async with self._planner.reserved(changes=not is_dry):
            async with engine.command(caller):
                earlier = self._earlier_or_check(request, caller, starts)
            if not (lease := earlier):
                with self._access.searching(caller):
                    lease = await (self._planner.dry_run(book) if is_dry else self._book_on_a_copy(book, caller))
            return await self._reply(lease, starts, caller, is_dry and not earlier)

    async def _book_on_a_copy(self, book: Callable[[Manager], Lease], caller: Caller) -> Lease:
        def work(snapshot: Snapshot) -> tuple[Manager, Lease]:
            return (copy := snapshot.manager()), book(copy)

        return await self._planner.apply(work, caller)

    def _earlier_or_check(self, request: Request, caller: Caller, starts: list[int]) -> Lease | None:
        """The lease that was made with its request id or, if it is new and within the limits, None."""
        lease = None if request.request_id is None else lookup.lease_for(self._engine, caller.name, request.request_id)
        if lease and _as_asked(lease.original or lease.request, lease) != _as_asked(request, lease):
            raise Fault(FaultCode.CONFLICT, f"request_id: lease {lease.id} was made with it, by a different request")
        if not lease:
            self._check_limits(request, caller, len(starts) or 1)
            self._check_disks(request, caller, starts)
            self._images.require_still_there(request)
        return lease

    def _check_disks(self, request: Request, caller: Caller, starts: list[int]) -> None:
        manager = self._engine.manager
        if request.disks and (disks := manager.kept_disks.named(request.project, request.disks)):
            caller.require_disks(disks)
            if rival := manager.rival_for_disks(request, starts):
                raise Fault(FaultCode.CONFLICT, f"disks: lease {rival.id} could use {disks.name} at the same time")

    async def _starts(self, request: Request) -> list[int]:
        if request.kind != "reservation" or request.start is None or not request.repeat:
            raise InputError("repeat: is for a reservation, so give a start that is a time, and no deadline")
        if request.start < 0:
            raise InputError("start: it is in the past")
        return await self._engine.in_background(partial(occurrences, request.repeat, request.start))

    def _check_limits(self, request: Request, caller: Caller, leases: int) -> None:
        require_listed(self._engine.manager.site.projects, request.project)
        limits = self._access.limits
        require_size(request, limits.vms)
        if leases * request.text_length() > MOST_TEXT_IN_A_SERIES:
            most = f"{MOST_TEXT_IN_A_SERIES:,} characters of user_data, ssh_key, input_hosts and where"
            raise Fault(FaultCode.OVER_LIMIT, f"the occurrences of a series have at most {most} between them")
        if not caller.is_admin and self._engine.event_recorder.unfinished[caller.name] + leases > limits.leases:
            most = f"{limits.leases:,} leases queued, booked or running"
            raise Fault(FaultCode.OVER_LIMIT, f"a user may have {most} (limits.leases)")

    async def _reply(self, lease: Lease, starts: list[int], caller: Caller, is_preview: bool) -> View | PendingReply:
        if not is_preview:
            return self._views.reply(lease, **_occurrences(lease, starts))
        manager = self._engine.manager
        view = self._views.stored.view_with_history(lease) | _occurrences(lease, starts)
        if lease.state == "queued":
            reason, now = manager.why_waiting(lease), manager.now
            await self._views.add_estimates([view], manager.forecast(newcomer=lease), caller)
            if view.get("expected_start") != values.iso_time(now):
                view["reason"] = reason
        await self._engine.saved()
        return view | {"id": None, "series": None, "usable": False}


def _book(manager: Manager, request: Request, starts: list[int], is_dry: bool, most_steps: int = UNLIMITED) -> Lease:
    """Returns the first lease of a series."""
    if starts:
        leases = manager.submit_series(request, starts, is_dry, most_steps)
    else:
        leases = [manager.preview(request) if is_dry else manager.submit(request)]
    for lease in () if is_dry else leases:
        lease.annotate(changes=(Change(manager.now, request.user, "created"),))
    return leases[0]


def _occurrences(lease: Lease, starts: list[int]) -> View:
    return {"occurrences": list(map(values.iso_time, starts))} if lease.series else {}


def _as_asked(request: Request, lease: Lease) -> Request:
    """The size of a catalogue's image may change between a request and its retry."""
    request = request.without_secrets() if lease.settled else request
    setups = request.setups and tuple(setup._replace(image=_sizeless(setup.image)) for setup in request.setups)
    return request._replace(image=_sizeless(request.image), setups=setups, disk_sizes=None)


def _sizeless(image: Image | None) -> Image | None:
    return image and image._replace(size_mib=0)
