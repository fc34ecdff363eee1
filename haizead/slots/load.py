"""What is on each host, kept by sets of hosts rather than host by host."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from haizead.model import hostset
from haizead.model.booking import Placement, hosts_of, shifted
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.resources import Vector
from haizead.model.site import Demand, Site

# Hosts by an amount that each of them has. Those that have none are left out.
Levels: TypeAlias = dict[Vector, HostSet]


class Offer(NamedTuple):
    """Each of `hosts` has room for `vms` more VMs of some shape."""

    host_class: int
    vms: int
    used: Vector
    hosts: HostSet


@dataclass(slots=True, eq=False)
class Load:
    """`full` hosts are taken whole; `shared` maps an amount in use to the other busy hosts that have it.

    In the load of a period, a host is listed under every amount that it has at some time in it.
    `shared` is replaced, never changed, so loads may have one in common.
    """

    full: HostSet
    shared: Levels

    def busy(self) -> HostSet:
        hosts = self.full
        for members in self.shared.values():
            hosts |= members
        return hosts

    def add(self, demand: Demand, placement: Placement, sign: int = 1) -> None:
        """Puts the VMs on their hosts or, with a sign of -1, takes them off."""
        if demand.whole_hosts:
            self.full ^= hosts_of(placement)
            return
        self.shared = raised(self.shared, needs_of(demand, placement, sign))

    def admits(self, site: Site, demand: Demand, placement: Placement) -> bool:
        hosts = hosts_of(placement)
        if hosts & self.full or hosts & site.hosts != hosts:
            return False
        if demand.whole_hosts:
            return hostset.size(hosts) == demand.vms and not (self.shared and hosts & self.busy())
        needs = needs_of(demand, placement)
        hosts |= demand.inputs
        levels = [(0, hosts), *((used, members) for used, members in self.shared.items() if members & hosts)]
        return all(
            site.packing.covers(kind.capacity - used, need)
            for need, needing in needs.items()
            for kind in site.classes
            for used, members in levels
            if needing & kind.hosts & members
        )

    def offers(self, site: Site, shape: Vector) -> list[Offer]:
        """Where VMs of this shape fit. No host is offered twice."""
        offers = []
        for number, kind in enumerate(site.classes):
            left = kind.hosts & ~self.full
            fitting, capacity = site.vms_fitting, kind.capacity
            levels = [
                (fitting(capacity - used, shape), -used, members)
                for used, members in self.shared.items()
                if members & left
            ]
            levels.sort()
            levels.append((fitting(capacity, shape), 0, left))
            for vms, negated_use, members in levels:
                if hosts := members & left:
                    left ^= hosts
                    if vms:
                        offers.append(Offer(number, vms, -negated_use, hosts))
        return offers

    def has_room(self, site: Site, demand: Demand, avoid: HostSet = NO_HOSTS) -> bool:
        """Whether each group of VMs would fit, if it were the only one."""
        unusable = self.busy() | avoid
        if demand.whole_hosts:
            return hostset.size(site.hosts & ~unusable) >= demand.vms
        idle_only, load = Load(unusable, {}), Load(self.full | avoid, self.shared)  # the first is quicker to count
        return all(
            idle_only.room_for(site, shape) >= group.vms or load.room_for(site, shape) >= group.vms
            for group, shape in zip(demand.groups, demand.shapes, strict=True)
        )

    def room_on(self, site: Site, host: HostSet, shape: Vector) -> int:
        """How many times the shape fits on one host, even if that is closed to new VMs."""
        capacity = next(kind.capacity for kind in site.classes if kind.hosts & host)
        levels = [used for used, members in self.shared.items() if members & host] or [0]
        return min(site.vms_fitting(capacity - used, shape) for used in levels)

    def room_for(self, site: Site, shape: Vector) -> int:
        """What its offers add up to."""
        room, fitting = 0, site.vms_fitting
        for kind in site.classes:
            left = kind.hosts & ~self.full
            by_room: dict[int, HostSet] = defaultdict(HostSet)
            by_room[fitting(kind.capacity, shape)] = left
            for used, members in self.shared.items():
                if members & left:
                    by_room[fitting(kind.capacity - used, shape)] |= members
            for vms in sorted(by_room):
                room += vms * hostset.size(by_room[vms] & left)
                left &= ~by_room[vms]
        return room


def needs_of(demand: Demand, placement: Placement, sign: int = 1) -> Levels:
    """The placement's hosts, by how much it takes of each."""
    if len(placement) == 1 and not demand.readings:
        return {sign * placement[0].vms * demand.shapes[placement[0].group]: placement[0].hosts}
    needs: Levels = {}
    for group, hosts, vms, source in placement:
        needs = shifted(needs, hosts, sign * vms * demand.shapes[group])
        if demand.readings and (remote := hosts & ~demand.inputs):
            here, at_source = demand.readings[group]
            needs = shifted(needs, remote, sign * vms * here)
            needs = shifted(needs, source_of(demand, source), sign * vms * hostset.size(remote) * at_source)
    return needs


def source_of(demand: Demand, chosen: HostSet) -> HostSet:
    """VMs that lie where a broken migration left them have none chosen."""
    return chosen & demand.inputs or hostset.lowest(demand.inputs, 1)


def raised(levels: Levels, needs: Levels) -> Levels:
    """Like `shifted` for each of `needs`, in one pass: this is the inner loop on shared hosts."""
    idle = touched = sum(needs.values())
    result = levels.copy()
    moving = []
    for level, members in levels.items():
        if members & touched:
            moving.append((level, members))
            idle &= ~members
            if staying := members & ~touched:
                result[level] = staying
            else:
                del result[level]
    if idle:
        moving.append((0, idle))
    for amount, hosts in needs.items():
        for level, members in moving:
            if members & hosts and (new_level := level + amount):
                result[new_level] = result.get(new_level, NO_HOSTS) | members & hosts
    return result
