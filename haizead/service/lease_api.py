"""The `lease.*` methods of the XML-RPC API."""

from haizea import Fault, FaultCode
from haizead.enactment.roster import has_vms, roster
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.lease_view import LeaseViewer, View
from haizead.formats.request import request_fields, request_of
from haizead.formats.validation import quoted, record, suggestion
from haizead.model.lease import Lease
from haizead.model.request import Request
from haizead.model.states import FINAL, MOVES
from haizead.scheduler.queueing.forecast import Forecast
from haizead.service.engine import LEASES_PER_TURN, Engine
from haizead.service.images import Images
from haizead.service.method import Fields, Method

DEFAULT_PAGE = 100
LARGEST_PAGE = 1000
MOST_MACHINES_LISTED = 1000

_ID = record({"id": values.whole_number()}, required=["id"])
_PAGE = {"after": values.whole_number(), "limit": values.whole_number(1)}
_LIST = record(_PAGE | {"state": values.choice([*MOVES, "all"]), "project": values.word})
_CREATE = record(request_fields(values.instant) | {"dry_run": values.boolean}, required=["duration"])


class LeaseApi:
    def __init__(self, engine: Engine, images: Images) -> None:
        self._images = images
        self._engine = engine
        self._viewer = LeaseViewer(engine.manager.site.names, values.iso_time)
        self.methods = {
            "lease.create": Method(_CREATE, self._create),
            "lease.get": Method(_ID, self._get),
            "lease.cancel": Method(_ID, self._cancel),
            "lease.list": Method(_LIST, self._list),
            "lease.queue": Method(record(_PAGE), self._queue),
        }

    async def _create(self, fields: Fields) -> View:
        """{duration, vms, resources, groups, start, deadline, preemptible, image, ssh_key, user_data, name, project,
        input_hosts, bid, request_id, dry_run}
        Asks for a lease and returns it. One that does not fit has state 'rejected' and a reason."""
        request, engine = request_of(self._images.completed(fields)), self._engine
        if not fields.get("dry_run"):
            await engine.writable()
        self._engine.refresh()
        lease = None if request.request_id is None else engine.lease_for(request.request_id)
        if lease and _as_asked(lease.request) != _as_asked(request):
            await engine.saved()
            raise Fault(FaultCode.CONFLICT, f"request_id: lease {lease.id} was made with it, by a different request")
        if not lease and not (projects := engine.manager.site.projects).allows(request.project):
            raise InputError(
                f"project: there is no {quoted(request.project)}; {suggestion(request.project, projects.listed)}"
            )
        if not lease and fields.get("dry_run"):
            return await self._preview(request)
        lease = lease or engine.manager.submit(request)
        engine.settle()
        return await self._once_saved(self._view(lease))

    async def _get(self, fields: Fields) -> View:
        """{id}
        Returns the lease. A queued one has a reason and an expected_start."""
        self._engine.refresh()
        lease = self._lease(fields["id"])
        view = self._view(lease)
        forecast = self._engine.manager.forecast() if lease.waiting else None
        await self._engine.saved()
        return await self._with_estimate(view, forecast) if forecast else view

    async def _cancel(self, fields: Fields) -> View:
        """{id}
        Cancels the lease, stops its VMs and returns it. Fault 409 if it has finished in another way."""
        await self._engine.writable()
        self._engine.refresh()
        lease = self._lease(fields["id"])
        if lease.state in FINAL and lease.state != "cancelled":
            await self._engine.saved()
            raise Fault(FaultCode.CONFLICT, f"lease {lease.id} has already finished, as {lease.state}")
        self._engine.manager.cancel(lease)
        self._engine.settle()
        return await self._once_saved(self._view(lease))

    async def _list(self, fields: Fields) -> View:
        """{state, project, after, limit}
        Returns {leases, next} in id order: the unfinished ones, those in a state, or with state 'all' every one.
        While there are more, pass next as after."""
        self._engine.refresh()
        await self._engine.saved()
        limit = _page_size(fields)
        leases = self._engine.page(fields.get("state"), fields.get("project"), fields.get("after", 0), limit + 1)
        page: View = {"leases": [self._viewer.view(lease) for lease in leases[:limit]]}
        return page | {"next": leases[limit - 1].id} if len(leases) > limit else page

    async def _queue(self, fields: Fields) -> View:
        """{after, limit}
        Returns {leases, next}: the queued leases in order of service, each with a reason and an expected_start."""
        self._engine.refresh()
        manager, first = self._engine.manager, fields.get("after", 0)
        stop = first + _page_size(fields)
        views, forecast = [self._view(lease) for lease in manager.queue[first:stop]], manager.forecast()
        more = {"next": stop} if len(manager.queue) > stop else {}
        await self._engine.saved()
        return {"leases": [await self._with_estimate(view, forecast) for view in views]} | more

    async def _preview(self, request: Request) -> View:
        manager = self._engine.manager
        lease = manager.preview(request)
        view = self._viewer.view_with_history(lease)
        if lease.state == "queued":
            reason, now = manager.why_waiting(lease), manager.now
            view = await self._with_estimate(view, manager.forecast(newcomer=lease))
            if view.get("expected_start") != values.iso_time(now):
                view["reason"] = reason
        del view["id"]
        return await self._once_saved(view)

    def _lease(self, lease_id: int) -> Lease:
        if lease := self._engine.lease(lease_id):
            return lease
        raise Fault(FaultCode.UNKNOWN_ID, f"there is no lease {lease_id}")

    def _view(self, lease: Lease) -> View:
        view = self._viewer.view_with_history(lease)
        if lease.waiting:
            view["reason"] = f"{lease.reason} {self._engine.manager.why_waiting(lease)}".strip()
        if has_vms(lease) and lease.demand.vms <= MOST_MACHINES_LISTED:
            shares = self._engine.manager.io_shares(lease)
            view["machines"] = [
                self._engine.driver.sighting(lease, vm)._asdict()
                | {"host": vm.host, "group": vm.group, "shares": shares.get((vm.group, vm.host))}
                for vm in roster(lease, self._engine.manager.site.names.names)
            ]
        return view

    async def _with_estimate(self, view: View, forecast: Forecast) -> View:
        while not forecast.work_towards(view["id"], LEASES_PER_TURN):
            await self._engine.pause()
        start = forecast.starts.get(view["id"])
        return view if start is None else view | {"expected_start": values.iso_time(start)}

    async def _once_saved(self, reply: View) -> View:
        await self._engine.saved()
        return reply


def _as_asked(request: Request) -> Request:
    """The size of a catalogue's image may change between a request and its retry."""
    return request._replace(image=request.image and request.image._replace(size_mib=0))


def _page_size(fields: Fields) -> int:
    size: int = min(fields.get("limit", DEFAULT_PAGE), LARGEST_PAGE)
    return size
