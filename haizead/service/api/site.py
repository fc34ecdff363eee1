"""The `site.*` and `host.*` methods of the XML-RPC API."""

from functools import partial
from itertools import starmap

from haizea import Fault, FaultCode
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.host_view import HostUses, host_views
from haizead.formats.lease_view import View
from haizead.formats.request import SIZE_FIELDS, now_or
from haizead.formats.usage_view import usage_views
from haizead.formats.validation import quoted, record
from haizead.manager import Manager
from haizead.model.booking import FOREVER
from haizead.model.hostset import HostSet
from haizead.model.outage import Effect, Outage
from haizead.service import lookup
from haizead.service.api.access import AccessControl
from haizead.service.api.method import Fields, Method
from haizead.service.api.request_images import RequestImages
from haizead.service.api.requests import EARLIEST_TIME, is_too_large, moment
from haizead.service.background_planning import BackgroundPlanner
from haizead.service.caller import Caller
from haizead.service.engine import Engine

USAGE_PERIOD_S = 30 * 86400

_AVAILABILITY = record(SIZE_FIELDS | {"after": now_or(moment)}, required=["duration"])
_USAGE = record({"start": now_or(moment), "end": now_or(moment)})
_NAME = {"name": values.word}
_DRAIN = _NAME | {"start": now_or(moment), "end": now_or(moment), "dry_run": values.boolean}


class SiteApi:
    def __init__(
        self, engine: Engine, images: RequestImages, access: AccessControl, planner: BackgroundPlanner
    ) -> None:
        self._planner = planner
        self._access = access
        self._engine = engine
        self._images = images
        self.methods = {
            "site.hosts": Method(record({}), self._hosts),
            "site.availability": Method(_AVAILABILITY, self._availability),
            "site.rates": Method(record({}), self._rates, for_admins=True),
            "site.statistics": Method(record({}), self._statistics, for_admins=True),
            "site.usage": Method(_USAGE, self._usage),
            "host.drain": Method(record(_DRAIN, required=["name"]), self._drain, for_admins=True),
            "host.enable": Method(record(_NAME, required=["name"]), self._enable, for_admins=True),
        }

    async def _hosts(self, _: Fields, caller: Caller) -> list[View]:
        """Returns each host as {name, state, capacity, use, vms}, with any reason and drain."""
        async with self._engine.command(caller):
            hosts = self._engine.manager.site.hosts
        return await self._views(hosts, caller)

    async def _availability(self, fields: Fields, caller: Caller) -> View:
        """{duration, vms, resources, groups, image, $room_fields, after}
        Returns {earliest_start}, at which such a reservation would be accepted, or {reason} if it never would.
        It adds inexact if the search was cut short: that start is still true, but there may be an earlier one."""
        request = self._images.request_for(caller, fields)
        if is_too_large(request, most := self._access.limits.vms):
            return {"reason": f"A lease has at most {most:,} VMs here (limits.vms)."}
        async with self._engine.command(caller, searches=True):
            manager = self._engine.manager
            after = fields["after"] if isinstance(fields.get("after"), int) else manager.now
            with self._access.searching(caller):
                start = manager.earliest_start(request, after)
            answer: View = {"inexact": True} if manager.search_was_cut_short else {}
            if start is None:
                answer["reason"] = manager.why_never(request)
            else:
                answer["earliest_start"] = values.iso_time(start)
        await self._engine.saved()
        return answer

    async def _rates(self, _: Fields, __: Caller) -> list[View]:
        """Returns {action, unit, configured, samples, measured, slowest} for suspends, resumes, transfers and moves."""
        return self._engine.driver.rates.views(self._engine.settings)

    async def _statistics(self, _: Fields, caller: Caller) -> View:
        """Returns {revenue, surcharge, welfare, missed_revenue, auction}, over the leases that have finished."""
        async with self._engine.command(caller):
            figures = self._engine.manager.statistics()
        await self._engine.saved()
        return figures

    async def _usage(self, fields: Fields, caller: Caller) -> View:
        """{start, end}
        Returns {start, end, projects}: the share, quota, use and charges of each, by default in the last 30 days."""
        async with self._engine.command(caller):
            manager = self._engine.manager
        times = {name: manager.now if time == "now" else time for name, time in fields.items()}
        end = times.get("end", manager.now)
        if (start := times.get("start", max(EARLIEST_TIME, end - USAGE_PERIOD_S))) > end:
            raise InputError("start: must not be after the end")
        projects = usage_views(manager.site.projects, await lookup.usage(self._engine, caller, start, end))
        projects = [view for view in projects if caller.may_use(view["project"])]
        return {"start": values.iso_time(start), "end": values.iso_time(end), "projects": projects}

    async def _drain(self, fields: Fields, caller: Caller) -> View:
        """{name, start, end, dry_run}
        Takes the host out of use from start (default: now) to end (default: until host.enable). Returns the host,
        with leases: the {id, effect} of each lease that was to use it, and disks: the {name, project, effect} of the
        kept disks that lie there. A dry run changes nothing."""
        engine = self._engine
        if fields.get("dry_run"):
            async with self._planner.reserved(changes=False):
                async with engine.command(caller):
                    drain = self._outage(fields)
                effects, disks = await self._planner.dry_run(partial(_drained, drain))
        else:
            async with engine.command(caller, changes=True, searches=True):
                _, start, end = drain = self._outage(fields)
                effects, disks = _drained(drain, engine.manager)
                period = {"start": values.iso_time(start), "end": None if end == FOREVER else values.iso_time(end)}
                engine.record_event("host", host=fields["name"], what="drained", by=caller.name, **period)
        (view,) = await self._views(drain.hosts, caller)
        leases = [{"id": key, "effect": effect} for key, effect in sorted(effects.items())]
        return view | {"leases": leases, "disks": disks}

    async def _enable(self, fields: Fields, caller: Caller) -> View:
        """{name}
        Ends or calls off the host's drain, takes it back if it was set aside, and returns it."""
        async with self._engine.command(caller, changes=True, searches=True):
            host = self._host(fields["name"])
            self._engine.manager.set_drain(host, None)
            if host in self._engine.manager.hosts_set_aside:
                self._engine.manager.set_aside(host, None)
            self._engine.record_event("host", host=fields["name"], what="enabled", by=caller.name)
        (view,) = await self._views(host, caller)
        return view

    def _outage(self, fields: Fields) -> Outage:
        host, now = self._host(fields["name"]), self._engine.manager.now
        start = max(now, fields["start"]) if isinstance(fields.get("start"), int) else now
        if (end := fields.get("end", FOREVER)) == "now" or end <= start:
            raise InputError("end: must be after the start, and in the future")
        return Outage(host, start, end)

    def _host(self, name: str) -> HostSet:
        site = self._engine.manager.site
        if host := site.names.find(name) & site.hosts:
            return host
        raise Fault(FaultCode.UNKNOWN_ID, f"there is no host {quoted(name)}")

    async def _views(self, hosts: HostSet, caller: Caller) -> list[View]:
        engine, manager = self._engine, self._engine.manager
        occupants = [(run.booking.demand, run.booking.placement) for run in manager.runs_on_hosts()]
        uses, states, drains = HostUses(manager.site, hosts), manager.host_states(), manager.drains
        set_aside = manager.hosts_set_aside
        await engine.saved()
        await engine.in_slices(caller, starmap(uses.add, occupants))
        found = await engine.in_slices(caller, host_views(manager.site, hosts, uses, states, drains))
        for view in found:
            if view["state"] in ("unreachable", "lost"):
                view["reason"] = engine.driver.why_down(view["name"])
            elif view["state"] == "set aside":
                view["reason"] = set_aside[manager.site.names.find(view["name"])]
        return found


def _drained(drain: Outage, manager: Manager) -> tuple[dict[int, Effect], list[View]]:
    effects = manager.set_drain(drain.hosts, drain)
    found = manager.disks_on(drain.hosts)
    return effects, [{"name": disks.name, "project": disks.project, "effect": effect} for disks, effect in found]
