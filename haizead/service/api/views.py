"""Finds leases for a caller, and shows them with what only a live daemon knows."""

from collections.abc import Iterator

from haizea import Fault, FaultCode
from haizead.drivers.host_driver import VmState
from haizead.formats import values
from haizead.formats.lease_view import LeaseViewer, View
from haizead.model.lease import Lease
from haizead.scheduler.queueing.forecast import Forecast
from haizead.service.api.method import PendingReply
from haizead.service.caller import Caller
from haizead.service.engine import LEASES_PER_STEP, Engine
from haizead.store.inventory import has_vms

MOST_MACHINES_LISTED = 1000


class LiveViews:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.stored = LeaseViewer(engine.manager.site.names, values.iso_time)

    def find(self, lease_id: int, caller: Caller) -> Lease:
        if lease := self._engine.lease(lease_id):
            return caller.require(lease)
        is_past = 0 < lease_id < self._engine.manager.next_id
        raise Fault(FaultCode.UNKNOWN_ID, f"there is no lease {lease_id}" + " any more" * is_past)

    def view(self, lease: Lease) -> View:
        manager = self._engine.manager
        view = self.stored.view_with_history(lease)
        if lease.waiting:
            view["reason"] = f"{lease.reason} {manager.why_waiting(lease)}".strip()
        if has_vms(lease) and lease.demand.vms <= MOST_MACHINES_LISTED:
            shares = manager.io_shares(lease)
            expected: VmState | None = "saved" if lease.saved else "running" if lease.state == "active" else None
            view["machines"] = [
                self._engine.driver.status(vm, expected)._asdict()
                | {"host": vm.host, "group": vm.group, "shares": shares.get((vm.group, vm.host))}
                for vm in self._engine.database.vms(lease)
            ]
        return view

    def reply(self, lease: Lease, **extras: object) -> PendingReply:
        """Call it straight after the command, whose commit it then waits for."""
        return PendingReply(self.view(lease) | extras, self._engine.saved())

    async def add_estimates(self, views: list[View], forecast: Forecast, caller: Caller) -> None:
        await self._engine.in_slices(caller, _steps_of_estimating(views, forecast))


def _steps_of_estimating(views: list[View], forecast: Forecast) -> Iterator[None]:
    for view in views:
        while not forecast.work_towards(view["id"], LEASES_PER_STEP):
            yield
        if (start := forecast.starts.get(view["id"])) is not None:
            view["expected_start"] = values.iso_time(start)
        yield
