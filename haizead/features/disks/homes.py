"""Where the disks that someone owns are, by the leases and the kept sets as they stand."""

from collections.abc import Mapping
from typing import NamedTuple

from haizead.drivers.naming import DiskId, Vm
from haizead.model.disks import NOWHERE, maker_of
from haizead.model.lease import Lease
from haizead.runtime.engine import Engine
from haizead.store.inventory import destinations, has_vms


class DiskHome(NamedTuple):
    host: str  # of the copy that counts
    target: str | None = None  # while it is being copied


def homes_of(engine: Engine, stem: str) -> Mapping[int, DiskHome]:
    """By the disk's number. Empty for disks that no one owns."""
    manager, homes = engine.manager, {}
    if disks := manager.kept_disks.by_key.get(stem):
        pairs = zip(disks.places, disks.bound_for or disks.places, strict=True)
        homes = {number: DiskHome(old[1], new[1]) for number, (old, new) in enumerate(pairs, 1) if old != NOWHERE}
    lease = manager.leases.get((disks.holder or 0) if disks else maker_of(stem))
    if lease and has_vms(lease) and (disks or lease.disks_stem == stem):
        vms, leaving = whereabouts(engine, lease)
        seats = lease.request.seats
        numbers = disks.numbers_of(seats) if disks and seats else range(1, len(vms) + 1)
        homes |= {number: DiskHome(vm.host, leaving.get(vm)) for number, vm in zip(numbers, vms, strict=False)}
    return homes


def whereabouts(engine: Engine, lease: Lease) -> tuple[list[Vm], dict[Vm, str]]:
    """Its VMs, and where those that are being moved are going."""
    vms, step = engine.database.vms(lease), lease.run and lease.run.next_step
    if step and step.kind == "migrate" and step.began is not None:
        return vms, destinations(vms, step, engine.manager.site.names.names)
    return vms, {}


def blank_disks_of(engine: Engine, lease: Lease) -> dict[DiskId, Vm]:
    """Those that the boot which is under way makes from an image."""
    if not lease.run or lease.run.occupied is None or lease.run.up is not None or lease.saved:
        return {}
    disks, vms = engine.manager.kept_disks.by_key.get(lease.disks_stem), engine.database.vms(lease)
    seats, places = lease.request.seats, disks.places if disks else ()
    numbers = disks.numbers_of(seats) if disks and seats else range(1, len(vms) + 1)
    return {
        DiskId(lease.disks_stem, number): vm
        for number, vm in zip(numbers, vms, strict=False)
        if not places or places[number - 1] == NOWHERE
    }
