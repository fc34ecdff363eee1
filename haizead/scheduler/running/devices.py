"""Gives VMs that are about to boot the PCI devices that they have booked."""

from collections.abc import Iterable

from haizead.model.disks import Place
from haizead.model.lease import Lease
from haizead.model.run import Device, Run
from haizead.model.vm_places import places_in
from haizead.scheduler.state.scheduler_state import SchedulerState


def lacks_devices(state: SchedulerState, lease: Lease, run: Run) -> bool:
    """VMs that a change of the site has stranded take no room, and have their devices until they have gone."""
    if run.resumes:
        return False
    return free_devices_for(state, lease, places_in(run.booking.placement, state.site.names.names)) is None


def free_devices_for(state: SchedulerState, lease: Lease, places: Iterable[Place]) -> tuple[Device, ...] | None:
    held = (device for other in state.leases.by_id.values() if other.run for device in other.run.devices)
    taken, given = {(each.host, function) for each in held for function in each.address.split("+")}, []
    for vm, (group, host) in enumerate(places, 1):
        for resource, amount in lease.demand.groups[group].resources:
            listed = state.site.devices.get(host, {}).get(resource, ())
            free = [address for address in listed if not any((host, part) in taken for part in address.split("+"))]
            if listed and len(free) < amount:
                return None
            for address in free[:amount]:
                taken.update((host, function) for function in address.split("+"))
                given.append(Device(vm, host, address))
    return tuple(given)
