"""Gives VMs that are about to boot the PCI devices that they have booked."""

from haizead.model.lease import Lease
from haizead.model.run import Device
from haizead.model.vm_places import places_of
from haizead.scheduler.state.scheduler_state import SchedulerState


def free_devices_for(state: SchedulerState, lease: Lease) -> tuple[Device, ...]:
    """For a lease that has just occupied its hosts. A run has its devices until its VMs have really gone."""
    held = (device for run in state.occupancy.runs for device in run.devices)
    taken, given = {(each.host, function) for each in held for function in each.address.split("+")}, []
    for vm, (group, host) in enumerate(places_of(lease, state.site.names.names), 1):
        for resource, amount in lease.demand.groups[group].resources:
            listed = state.site.devices.get(host, {}).get(resource, ())
            free = [address for address in listed if not any((host, part) in taken for part in address.split("+"))]
            for address in free[:amount]:
                taken.update((host, function) for function in address.split("+"))
                given.append(Device(vm, host, address))
    return tuple(given)
