"""Stands between the engine and its driver: turns leases into frozen values, and the driver's facts into calls."""

import os
from collections.abc import Collection, Iterable, Sequence

from haizead.contract.disk_fate import fate_in_words
from haizead.drivers.naming import DiskId, Vm, VmId
from haizead.drivers.protocol import DiskMove, IoLimit, Order, Supervisor
from haizead.features.disks.homes import whereabouts
from haizead.features.users.directory import UserDirectory
from haizead.model import hostset
from haizead.model.actions import Action
from haizead.model.booking import hosts_of
from haizead.model.disks import NOWHERE
from haizead.model.lease import Lease
from haizead.model.outage import Health
from haizead.model.request import BUNDLE_SEPARATOR
from haizead.runtime.caller import login_name
from haizead.runtime.engine import Engine
from haizead.store.inventory import destinations, devices_by_vm, has_vms, is_at_work, vms_in_step


class EngineSupervisor(Supervisor):
    def __init__(self, engine: Engine, users: UserDirectory) -> None:
        self._engine = engine
        self._users = users

    def order_for(self, action: Action) -> Order:
        lease, names = self._engine.lease(action.lease_id), self._engine.manager.site.names.names
        assert lease
        hosts = [names[host] for host in hostset.positions(hosts_of(action.placement + action.source))]
        vms = self._engine.database.vms(lease)
        order = Order(lease.request, self._engine.keys_of(lease), lease.run.network if lease.run else None, hosts, vms)
        order = self._with_disks(order, lease)
        if action.verb == "start":
            order = self._with_keys(order, lease, vms)
        if action.verb in ("transfer", "start", "stop"):
            return order._replace(pci_devices=devices_by_vm(lease))
        run = lease.runs[action.run - 1]
        if action.verb == "migrate":
            leaving = destinations(vms, run.steps[action.step], names)
            return order._replace(vms=[*leaving], destinations=[*leaving.values()])
        return order._replace(vms=vms_in_step(vms, run, run.steps[action.step], names))

    def order_for_reset(self, lease: Lease, vm: Vm) -> Order:
        assert lease.run
        order = Order(lease.request, self._engine.keys_of(lease), lease.run.network, [vm.host], [vm])
        return self._with_keys(self._with_disks(order, lease), lease, [vm])._replace(pci_devices=devices_by_vm(lease))

    def order_for_keys(self, vms: Sequence[Vm]) -> Order | None:
        if not (lease := self._engine.manager.leases.get(vms[0].id.lease)):
            return None
        return self._with_keys(Order(lease.request, self._engine.keys_of(lease), None, [], vms), lease, vms)

    def disk_moves(self, action: Action) -> Sequence[DiskMove]:
        manager = self._engine.manager
        lease = manager.leases.get(action.lease_id)
        disks = (
            manager.kept_disks.relocating if action.verb == "relocate" else lease and manager.kept_disks.held_by(lease)
        )
        pairs = enumerate(zip(disks.places, disks.bound_for, strict=False), 1) if disks else ()
        return [
            DiskMove(DiskId(disks.key, number), old[1], new[1]) for number, (old, new) in pairs if disks and old != new
        ]

    def on_poweroff(self, lease_id: int) -> str:
        lease = self._engine.manager.leases.get(lease_id)
        return (lease and lease.request.on_poweroff) or "end"

    def live_leases(self) -> Collection[int]:
        return self._engine.manager.leases.keys()

    def vms_allowed(self, host: str, lease_id: int) -> set[VmId]:
        if not (lease := self._engine.manager.leases.get(lease_id)) or not has_vms(lease):
            return set()
        vms, leaving = whereabouts(self._engine, lease)
        return {vm.id for vm in vms if host in (vm.host, leaving.get(vm))}

    def running_leases(self, host: str) -> dict[int, Sequence[Vm]]:
        manager = self._engine.manager
        here, bookings = (
            manager.site.names.find(host),
            (run.booking for run in manager.runs_on_hosts() if run.phase == "running"),
        )
        ids = [booking.lease_id for booking in bookings if hosts_of(booking.placement) & here]
        return {key: self._engine.database.vms(manager.leases[key]) for key in ids}

    def run_at_work(self, lease_id: int) -> int | None:
        lease = self._engine.manager.leases.get(lease_id)
        return len(lease.runs) if lease and is_at_work(lease) else None

    def has_resumed(self, lease_id: int) -> bool:
        lease = self._engine.manager.leases.get(lease_id)
        return bool(lease and lease.run and lease.run.resumes)

    def io_limits(self, host: str, lease_id: int) -> dict[VmId, IoLimit]:
        manager = self._engine.manager
        if not (lease := manager.leases.get(lease_id)) or not (shares := manager.io_shares(lease)):
            return {}
        vms = (vm for vm in self._engine.database.vms(lease) if vm.host == host)
        return {vm.id: IoLimit(len(lease.runs), shares.get((vm.group, host), {})) for vm in vms}

    def images_wanted(self, host: str) -> tuple[list[str], list[str]]:
        manager = self._engine.manager
        here = manager.site.names.find(host)
        cached = [image.id for image, hosts in manager.stored_state.copies if hosts & here]
        needed, moving = manager.images_needed_on(here), manager.kept_disks.relocating
        needed += [group.image for group in moving.groups if group.image] if moving else []
        return _unbundled(image.id for image in needed), _unbundled(cached)

    async def all_saved(self) -> bool:
        return await self._engine.all_saved()

    def report_health(self, host: str, health: Health) -> None:
        engine = self._engine

        def tell() -> None:
            engine.manager.set_health(engine.manager.site.names.find(host), health)
            engine.record_event("host", host=host, what=health)

        engine.notify_manager(tell)

    def report_exit(self, lease_id: int, powered_off: bool) -> None:
        manager = self._engine.manager
        if (lease := manager.leases.get(lease_id)) and powered_off:
            self._engine.notify_manager(lambda: manager.advance(manager.now, [lease]))
        elif lease:
            self._engine.notify_manager(lambda: manager.guests_vanished(lease))

    def report_guests(self, lease_id: int) -> None:
        self._engine.notify_manager(lambda: self._engine.event_recorder.look_again(lease_id))

    def _with_disks(self, order: Order, lease: Lease) -> Order:
        disks = self._engine.manager.kept_disks.by_key.get(lease.disks_stem)
        order = order._replace(disks=lease.disks_stem, reuses_disks=bool(disks and disks.places))
        order = order._replace(
            notice=f"This VM is of lease {lease.id}. {fate_in_words(self._engine.settings.grace, lease)}"
        )
        if not disks or not lease.request.seats:
            return order
        numbers = disks.numbers_of(lease.request.seats)
        blanks = {number for number in numbers if disks.places and disks.places[number - 1] == NOWHERE}
        return order._replace(disk_numbers=numbers, blank_disks=blanks)

    def _with_keys(self, order: Order, lease: Lease, vms: Sequence[Vm]) -> Order:
        request = lease.request
        users = [request.seats[vm.id.number - 1] for vm in vms] if request.seats else [request.user]
        removed = {each for each in (request.user, *users) if self._is_removed(each, request.project)}
        return order._replace(user_keys=self._users.keys_for(users, request.project), removed_users=removed)

    def _is_removed(self, user_id: str, project: str) -> bool:
        """Root and the daemon's own Unix user get in without being listed."""
        if caller := self._users.caller_by_id(user_id):
            return not caller.role_in(project)
        return bool(self._users.configured) and user_id not in ("root", login_name(os.geteuid()))


def _unbundled(image_ids: Iterable[str]) -> list[str]:
    return [part for image_id in image_ids for part in {image_id, *image_id.split(BUNDLE_SEPARATOR)}]
