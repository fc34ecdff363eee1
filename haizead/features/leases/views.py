"""Finds leases for a caller, and shows them with what only a live daemon knows."""

from collections.abc import Iterator
from itertools import islice

from haizead.accounting.charges import charge_of
from haizead.contract.disk_fate import fate_of_disks
from haizead.contract.lease_view import LeaseViewer, View
from haizead.drivers.host_driver import VmState
from haizead.drivers.protocol import SiteDriver
from haizead.features.users.interface import Users
from haizead.formats import values
from haizead.model.identities import name_of
from haizead.model.lease import Lease
from haizead.runtime.caller import Caller
from haizead.runtime.commands import Commands
from haizead.runtime.lookup import Lookup
from haizead.runtime.method import PendingReply
from haizead.runtime.time_slicing import LEASES_PER_STEP
from haizead.scheduler.queueing.forecast import Forecast
from haizead.store.inventory import devices_by_vm, has_vms, is_at_work

MOST_MACHINES_LISTED = 1000
_NOT_FOR_A_STUDENT = "changes", "price", "surcharge", "further_cost", "charge", "bid", "request_id"


class LiveViews:
    def __init__(self, engine: Commands, lookup: Lookup, driver: SiteDriver, users: Users) -> None:
        self._engine = engine
        self._lookup = lookup
        self._driver = driver
        self._users = users
        self.stored = LeaseViewer(engine.manager.site.names, values.iso_time)

    def summary(self, lease: Lease, caller: Caller) -> View:
        return as_seen_by(caller, self._with_the_present(self.stored.view(lease), lease, caller))

    def view(self, lease: Lease, caller: Caller) -> View:
        view = self._with_the_present(self.stored.view_with_history(lease), lease, caller)
        if lease.waiting:
            view["reason"] = f"{lease.reason} {self._engine.manager.why_waiting(lease)}".strip()
            view["place"] = self._engine.manager.place_in_queue(lease)
        if has_vms(lease) and lease.demand.vms <= MOST_MACHINES_LISTED:
            view["machines"] = list(self._machines(lease, caller))
        return as_seen_by(caller, view)

    def reply(self, lease: Lease, caller: Caller, **extras: object) -> PendingReply:
        """Call it straight after the command, whose commit it then waits for."""
        return PendingReply(self.view(lease, caller) | extras, self._engine.saved())

    def _with_the_present(self, view: View, lease: Lease, caller: Caller) -> View:
        engine = self._engine
        view["charge"] = charge_of(lease, engine.manager.now, engine.settings.refund)
        view |= fate_of_disks(engine.manager, engine.settings.grace, lease)
        if self._users.has_left_the_site(lease.request.user):
            view["user_has_left"] = True
        view["usable"], troubles = self._lookup.guests_of(lease)
        if seat := caller.only_vm_in(lease):
            view["usable"] = is_at_work(lease) and all(machine["usable"] for machine in self._machines(lease, caller))
            troubles = {seat: troubles[seat]} if seat in troubles else {}
        for number, trouble in islice(troubles.items(), 1):
            others = f" {len(troubles) - 1:,} more of its VMs cannot be used." * (len(troubles) > 1)
            view["reason"] = f"{view['reason']} {lease.request.hostname(number)} {trouble.reason}{others}".lstrip()
        return view

    def _machines(self, lease: Lease, caller: Caller) -> Iterator[View]:
        engine, seats, seat = self._engine, lease.request.seats, caller.only_vm_in(lease)
        shares, troubles = engine.manager.io_shares(lease), self._lookup.guests_of(lease).troubles
        expected: VmState | None = "saved" if lease.saved else "running" if is_at_work(lease) else None
        devices, named = devices_by_vm(lease), zip(self._lookup.vms(lease), lease.request.hostnames(), strict=False)
        for vm, hostname in islice(named, seat - 1, seat) if seat else named:
            number = vm.id.number
            machine = self._driver.status(vm, expected)._asdict() | {"hostname": hostname}
            machine |= {"host": vm.host, "group": vm.group, "shares": shares.get((vm.group, vm.host))}
            machine |= {"devices": devices.get(number), "seat": name_of(seats[number - 1]) if seats else None}
            if trouble := troubles.get(number):
                machine["reason"] = f"{hostname} {trouble.reason}"
                machine["console"] = trouble.console if caller.may_enter(lease, number) else None
            yield machine

    async def add_estimates(self, views: list[View], forecast: Forecast, caller: Caller) -> None:
        await self._engine.in_slices(caller, _steps_of_estimating(views, forecast))


def as_seen_by(caller: Caller, view: View) -> View:
    """A student is told of no other seat, and of no money."""
    if caller.may_use(view["project"]):
        return view
    seen = {name: value for name, value in view.items() if name not in _NOT_FOR_A_STUDENT}
    return seen | {"seats": [caller.name]} if "seats" in seen else seen


def _steps_of_estimating(views: list[View], forecast: Forecast) -> Iterator[None]:
    for view in views:
        while not forecast.work_towards(view["id"], LEASES_PER_STEP):
            yield
        if (start := forecast.starts.get(view["id"])) is not None:
            view["expected_start"] = values.iso_time(start)
        elif view["id"] in forecast.unfunded and "budget" not in view["reason"]:
            view["reason"] = f"{view['reason']} Its project's budget will not cover it when its turn comes.".lstrip()
        yield
