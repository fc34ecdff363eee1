"""Puts the hosts that have room before a host selection policy, one by one."""

from collections import Counter
from itertools import islice
from typing import TYPE_CHECKING

from haizead import plugins
from haizead.model import hostset
from haizead.model.booking import Booking, hosts_of
from haizead.model.hostset import NO_HOSTS
from haizead.model.lease import Lease
from haizead.policies.door import amounts, describe
from haizead.slots.load import Load

if TYPE_CHECKING:
    from haizead.scheduler.planning.plan import Plan

STEPS_PER_HOST = 8


def hosts_in_order(plan: "Plan", lease: Lease, booking: Booking, load: Load, rooms: dict[int, int]) -> list[int]:
    """Hosts that have the lease's image or saved VMs, or that it has been told of, stay ahead of the others."""
    site, steady, crowds = plan.site, _steady_for(plan, booking), _preemptible_leases(plan, booking)
    plan.table.effort.spent += STEPS_PER_HOST * len(rooms)
    capacities = {
        host: capacity
        for kind in site.classes
        for capacity in [site.packing.unpack(kind.capacity)]
        for host in hostset.positions(kind.hosts)
    }
    positions, frees, hosts = list(rooms), None if load.free is None else load.free.T.tolist(), []
    for host, room in rooms.items():
        capacity = capacities[host]
        least = frees[host] if frees else [amount for _, amount in capacity]
        hosts.append(
            plugins.Host(
                name=site.names.names[host],
                capacity=amounts(tuple(each for each in capacity if each[1])),
                free=amounts(tuple((name, left) for (name, whole), left in zip(capacity, least, strict=True) if whole)),
                room=room,
                preemptible_leases=crowds[host],
                holds_input=bool(lease.demand.inputs >> host & 1),
                steady_for=steady.get(host, booking.end - booking.start),
            )
        )
    ranked = [positions[place] for place in plan.policies.order("host_selection", hosts, describe(lease))]
    favourites = booking.favourites | hosts_of(booking.placement)
    return sorted(ranked, key=lambda host: not favourites >> host & 1)


def _steady_for(plan: "Plan", booking: Booking) -> dict[int, int]:
    table, start, end = plan.table, booking.start, booking.end
    changed = NO_HOSTS
    steady: dict[int, int] = {}
    for slot in islice(table.slots(start, end), 1, None):
        steady |= dict.fromkeys(hostset.positions(slot.flips & ~changed), slot.start - start)
        changed |= slot.flips
    if table.irregular:
        for host, *times in zip(*(each.tolist() for each in table.shared_hosts().stays(start, end)[:3]), strict=True):
            first = next(time for time in times if time > start)
            steady[host] = min(first - start, steady.get(host, end - start))
    return steady


def _preemptible_leases(plan: "Plan", booking: Booking) -> Counter[int]:
    there = {*plan.table.overlapping(booking.start, booking.end), *plan.lifted}
    leases = (each for each in there if each.lease_id in plan.preemptible and each.lease_id != booking.lease_id)
    return Counter(host for each in leases for host in hostset.positions(hosts_of(each.placement)))
