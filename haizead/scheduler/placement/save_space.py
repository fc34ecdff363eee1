"""The room that hosts have on disk for the memory of suspended VMs."""

from haizead.model.booking import Placement, hosts_of, shifted
from haizead.model.hostset import HostSet
from haizead.model.lease import Lease
from haizead.scheduler.state.scheduler_state import SchedulerState


def has_save_space(state: SchedulerState, lease: Lease, placement: Placement) -> bool:
    """Nobody knows when a suspended lease will resume, so room is booked from when a suspend or a move is planned."""
    if state.settings.save_space is None:
        return True
    hosts = hosts_of(placement)
    booked = _added({}, lease, placement)
    for other in state.leases.by_id.values():
        if other.id != lease.id and other.request.preemptible:
            run = other.run
            coming = run.booking.placement if run and (other.saved or run.ending == "suspend") else ()
            booked = _added(booked, other, other.saved if coming == other.saved else other.saved + coming)
    return not any(
        members & hosts & kind.hosts and mib > state.settings.save_space * dict(kind.resources)["memory"]
        for mib, members in booked.items()
        for kind in state.site.classes
    )


def _added(booked: dict[int, HostSet], lease: Lease, placement: Placement) -> dict[int, HostSet]:
    for group, hosts, vms, _ in placement:
        booked = shifted(booked, hosts, vms * dict(lease.demand.groups[group].resources)["memory"])
    return booked
