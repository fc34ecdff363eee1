"""Puts the hosts that have room before a host selection policy, one by one."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from haizead import plugins
from haizead.model import hostset
from haizead.model.booking import Booking, hosts_of
from haizead.model.hostset import NO_HOSTS
from haizead.model.resources import Resources, in_user_units
from haizead.policies.policy_runner import describe
from haizead.scheduler.state.scheduler_state import SchedulerState
from haizead.slots.load import Load

STEPS_PER_HOST = 8


def hosts_in_order(
    state: SchedulerState, booking: Booking, lifted: Sequence[Booking], load: Load, rooms: dict[int, int]
) -> list[int]:
    """Hosts that have the lease's image or saved VMs, or that it has been told of, stay ahead of the others."""
    if not (lease := state.leases.get(booking.lease_id) or state.leases.candidate):
        return list(rooms)
    site, steady, crowds = state.site, _steady_for(state, booking), _preemptible_leases(state, booking, lifted)
    state.table.effort.spend(STEPS_PER_HOST * len(rooms))
    capacities: dict[int, Resources] = {}
    for kind in site.classes:
        capacities |= dict.fromkeys(hostset.positions(kind.hosts), site.packing.unpack(kind.capacity))
    positions, frees, hosts = list(rooms), None if load.free is None else load.free.T.tolist(), []
    labels = site.labels.of_each(hostset.of(positions)) if site.labels.by_label else {}
    for host, room in rooms.items():
        capacity = capacities[host]
        least = frees[host] if frees else [amount for _, amount in capacity]
        free = tuple((name, left) for (name, whole), left in zip(capacity, least, strict=True) if whole)
        hosts.append(
            plugins.Host(
                name=site.names.names[host],
                capacity=in_user_units(tuple(each for each in capacity if each[1])),
                free=in_user_units(free),
                room=room,
                preemptible_leases=crowds[host],
                holds_input=any(inputs >> host & 1 for inputs in lease.demand.inputs),
                labels=labels.get(host, {}),
                steady_for=steady.get(host, booking.end - booking.start),
            )
        )
    ranked = [positions[place] for place in state.policies.order("host_selection", hosts, describe(lease))]
    preferred_hosts = booking.preferred_hosts | hosts_of(booking.placement)
    return sorted(ranked, key=lambda host: not preferred_hosts >> host & 1)


def _steady_for(state: SchedulerState, booking: Booking) -> dict[int, int]:
    table, start, end = state.table, booking.start, booking.end
    changed = NO_HOSTS
    steady: dict[int, int] = {}
    for slot in islice(table.slots(start, end), 1, None):
        steady |= dict.fromkeys(hostset.positions(slot.flips & ~changed), slot.start - start)
        changed |= slot.flips
    if table.shared_bookings:
        for host, *times in zip(*(each.tolist() for each in table.shared_hosts().stays(start, end)[:3]), strict=True):
            first = next(time for time in times if time > start)
            steady[host] = min(first - start, steady.get(host, end - start))
    return steady


def _preemptible_leases(state: SchedulerState, booking: Booking, lifted: Sequence[Booking]) -> Counter[int]:
    there = {*state.table.overlapping(booking.start, booking.end), *lifted}
    leases = (each for each in there if each.lease_id in state.leases.preemptible and each.lease_id != booking.lease_id)
    return Counter(host for each in leases for host in hostset.positions(hosts_of(each.placement)))
