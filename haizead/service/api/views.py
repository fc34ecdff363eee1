"""Finds leases for a caller, and shows them with what only a live daemon knows."""

from collections.abc import Iterator
from itertools import islice

from haizea import Fault, FaultCode
from haizead.drivers.host_driver import VmState
from haizead.formats import values
from haizead.formats.lease_view import LeaseViewer, View
from haizead.model.lease import Lease
from haizead.scheduler.queueing.forecast import Forecast
from haizead.service.api.method import PendingReply
from haizead.service.caller import Caller
from haizead.service.engine import LEASES_PER_STEP, Engine
from haizead.store.inventory import devices_by_vm, has_vms, is_at_work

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

    def summary(self, lease: Lease) -> View:
        return self._with_guests(self.stored.view(lease), lease)

    def view(self, lease: Lease, with_consoles: bool = False) -> View:
        view = self._with_guests(self.stored.view_with_history(lease), lease)
        if lease.waiting:
            view["reason"] = f"{lease.reason} {self._engine.manager.why_waiting(lease)}".strip()
        if has_vms(lease) and lease.demand.vms <= MOST_MACHINES_LISTED:
            view["machines"] = list(self._machines(lease, with_consoles))
        return view

    def _with_guests(self, view: View, lease: Lease) -> View:
        view["usable"], troubles = self._engine.guests_of(lease)
        for number, trouble in islice(troubles.items(), 1):
            others = f" {len(troubles) - 1:,} more of its VMs cannot be used." * (len(troubles) > 1)
            view["reason"] = f"{view['reason']} {lease.request.hostname(number)} {trouble.reason}{others}".lstrip()
        return view

    def _machines(self, lease: Lease, with_consoles: bool) -> Iterator[View]:
        engine = self._engine
        shares, troubles = engine.manager.io_shares(lease), engine.guests_of(lease).troubles
        expected: VmState | None = "saved" if lease.saved else "running" if is_at_work(lease) else None
        devices = devices_by_vm(lease)
        for vm, hostname in zip(engine.database.vms(lease), lease.request.hostnames(), strict=False):
            machine = engine.driver.status(vm, expected)._asdict() | {"hostname": hostname}
            machine |= {"host": vm.host, "group": vm.group, "shares": shares.get((vm.group, vm.host))}
            machine["devices"] = devices.get(vm.id.number)
            if trouble := troubles.get(vm.id.number):
                machine["reason"] = f"{hostname} {trouble.reason}"
                machine["console"] = trouble.console if with_consoles else None
            yield machine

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
