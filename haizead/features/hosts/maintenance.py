"""The `maintenance.*` methods."""

from haizea.common import replies
from haizea.common.faults import Fault, FaultCode
from haizead.contract.lease_view import View
from haizead.features.hosts.outages import PERIOD, effect_views, host_list, hosts_named, hosts_where, outage_of
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.host_view import period_view
from haizead.formats.rules import where
from haizead.formats.validation import record
from haizead.model.outage import Outage, Window
from haizead.runtime.background_planning import BackgroundPlanner
from haizead.runtime.caller import Caller
from haizead.runtime.commands import Commands
from haizead.runtime.method import Fields, PendingReply, method

MOST_WINDOWS = 1000
LATE_CALL_S = 60  # a start that is further back is a slip, which would suspend leases at once

_ADD = record({"hosts": host_list, "where": where, "reason": values.text} | PERIOD)


class MaintenanceApi:
    def __init__(self, engine: Commands, planner: BackgroundPlanner) -> None:
        self._engine = engine
        self._planner = planner

    @method("maintenance.add", "POST /maintenance", takes=_ADD, returns=replies.Window, for_admins=True)
    async def _add(self, fields: Fields, caller: Caller) -> View | PendingReply:
        """{hosts, where, start, end, reason, dry_run}
        Takes those hosts, or the ones with those labels, out of use from start (default: now) to end (default: until
        it is removed). Returns the window, with leases: the {id, effect} of each lease that was to use them."""
        engine, reason = self._engine, " ".join(fields.get("reason", "").split())
        if fields.get("dry_run"):
            async with self._planner.reserved(changes=False):
                async with engine.command(caller):
                    outage = self._outage(fields)
                window, effects = await self._planner.dry_run(lambda copy: copy.add_window(outage, reason))
            return self._view(window) | {"id": None, "leases": effect_views(effects)}
        async with engine.command(caller, changes=True, searches=True):
            window, effects = engine.manager.add_window(self._outage(fields), reason)
            view = self._told(window, "added", caller)
            for lease_id, effect in sorted(effects.items()):
                details = {
                    "window": window.id,
                    "what": effect,
                    "reason": reason,
                    **period_view(window.start, window.end),
                }
                engine.record_event("maintenance", engine.manager.leases[lease_id], **details)
        return PendingReply(view | {"leases": effect_views(effects)}, engine.saved())

    @method("maintenance.list", "GET /maintenance", returns=list[replies.Window])
    async def _list(self, _: Fields, caller: Caller) -> list[View]:
        """Returns the present and future windows in order of start, as {id, hosts, start, end, reason}."""
        async with self._engine.command(caller):
            windows = sorted(self._engine.manager.windows, key=lambda each: (each.start, each.id))
        await self._engine.saved()
        return await self._engine.in_slices(caller, map(self._view, windows))

    @method(
        "maintenance.remove",
        "DELETE /maintenance/{id}",
        takes=record({"id": values.whole_number()}, required=["id"]),
        returns=replies.Window,
        for_admins=True,
    )
    async def _remove(self, fields: Fields, caller: Caller) -> PendingReply:
        """{id}
        Ends or calls off that window alone, and returns it."""
        async with self._engine.command(caller, changes=True, searches=True):
            manager = self._engine.manager
            if not (window := next((each for each in manager.windows if each.id == fields["id"]), None)):
                is_past = 0 < fields["id"] < manager.stored_state.next_window
                raise Fault(
                    FaultCode.UNKNOWN_ID, f"there is no maintenance window {fields['id']}" + " any more" * is_past
                )
            manager.remove_window(window)
            view = self._told(window, "removed", caller)
        return PendingReply(view, self._engine.saved())

    def _outage(self, fields: Fields) -> Outage:
        manager = self._engine.manager
        if not fields.get("hosts") and not fields.get("where"):
            raise InputError("hosts: is required, or else where")
        if isinstance(start := fields.get("start"), int) and start < manager.now - LATE_CALL_S:
            raise InputError("start: it is in the past; leave it out to begin now")
        if len(manager.windows) >= MOST_WINDOWS:
            raise Fault(FaultCode.OVER_LIMIT, f"a site has at most {MOST_WINDOWS:,} maintenance windows at a time")
        hosts = hosts_where(manager.site, fields.get("where", ()))
        if not (hosts := hosts & hosts_named(manager.site, fields["hosts"]) if "hosts" in fields else hosts):
            raise InputError("where: no host has all of that")
        return outage_of(hosts, fields, manager.now)

    def _told(self, window: Window, what: str, caller: Caller) -> View:
        view = self._view(window)
        details = {name: view[name] for name in ("reason", "start", "end")}
        self._engine.record_event(
            "maintenance", window=window.id, host=view["hosts"], what=what, by=caller.name, **details
        )
        return view

    def _view(self, window: Window) -> View:
        hosts = self._engine.manager.site.names.format(window.hosts)
        return {"id": window.id, "hosts": hosts, **period_view(window.start, window.end), "reason": window.reason}
