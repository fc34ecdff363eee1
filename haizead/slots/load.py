"""What the hosts have free at one moment, or throughout a period."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, TypeAlias

from haizead.model import hostset
from haizead.model.booking import Placement, hosts_of
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.resources import Vector
from haizead.model.rules import GroupRules
from haizead.model.site import Demand, Site

if TYPE_CHECKING:
    from haizead.slots.host_arrays import Amounts, HostArrays, Numbers

# Is given the room on each host that has any, by position, and returns the positions, best first.
HostOrder: TypeAlias = Callable[["Load", dict[int, int]], list[int]]


@lru_cache(maxsize=4)
def arrays_of(site: Site) -> "HostArrays":
    from haizead.slots.host_arrays import HostArrays

    return HostArrays(site)


@dataclass(slots=True, eq=False)
class Load:
    """`full` hosts are taken whole, or are not to be used. `free` is what any shared VMs leave of each host.

    `free` is replaced, never changed, so loads may have one in common.
    """

    site: Site
    full: HostSet = NO_HOSTS
    free: "Amounts | None" = None

    def without(self, hosts: HostSet = NO_HOSTS) -> "Load":
        """A copy in which these hosts have no room."""
        return Load(self.site, self.full | hosts, self.free)

    def amounts(self) -> "Amounts":
        return arrays_of(self.site).capacity if self.free is None else self.free

    def busy(self) -> HostSet:
        if self.free is None:
            return self.full
        arrays = arrays_of(self.site)
        return self.full | arrays.host_set((self.free != arrays.capacity).any(axis=0))

    def add(self, demand: Demand, placement: Placement, sign: int = 1) -> None:
        """Puts the VMs on their hosts or, with a sign of -1, takes them off."""
        if demand.whole_hosts:
            for share in placement:
                self.full ^= share.hosts
            return
        hosts, amounts = arrays_of(self.site).footprint(demand, placement)
        self.free = self.amounts().copy()
        self.free[:, hosts] = self.free.take(hosts, axis=1) - sign * amounts

    def admits(self, demand: Demand, placement: Placement) -> bool:
        hosts = placement[0].hosts if len(placement) == 1 else hosts_of(placement)
        if hosts & self.full or hosts & self.site.hosts != hosts:
            return False
        if demand.whole_hosts:
            return hostset.size(hosts) == demand.vms and (self.free is None or not hosts & self.busy())
        positions, amounts = arrays_of(self.site).footprint(demand, placement)
        return not (self.amounts().take(positions, axis=1) < amounts).any()

    def has_room(self, demand: Demand, avoid: HostSet = NO_HOSTS) -> bool:
        """Whether each group of VMs would fit, if it were the only one."""
        if demand.whole_hosts:
            return hostset.size(self.site.hosts & ~(self.busy() | avoid)) >= demand.vms
        load = self.without(avoid) if avoid else self
        return all(load.room_for(demand, number) >= group.vms for number, group in enumerate(demand.groups))

    def room_for(self, demand: Demand, group: int = 0) -> int:
        """How many VMs of the group's shape fit. It is exact up to the size of the group."""
        if demand.whole_hosts:
            return hostset.size(self.site.hosts & ~self.busy())
        room = self.room_of(demand, group)
        return int(arrays_of(self.site).room_by_region(room, demand.rules[group]).max() if demand.rules else room.sum())

    def barred(self, rules: GroupRules) -> HostSet:
        return ~rules.eligible | (self.busy() if rules.is_exclusive else NO_HOSTS)

    def room_of(self, demand: Demand, group: int) -> "Numbers":
        """How many of the group's VMs each host could have, if it had none of the lease's others."""
        shape, vms = demand.shapes[group], demand.groups[group].vms
        if not demand.rules:
            return self.room(shape, vms)
        return self.without(self.barred(rules := demand.rules[group])).room(shape, 1 if rules.spreads else vms)

    def room(self, shape: Vector, most: int) -> "Numbers":
        """How many VMs of this shape fit on each host, up to `most`."""
        arrays = arrays_of(self.site)
        room = arrays.shape(shape).room_in(self.amounts(), most)
        if self.full:
            room[arrays.flags(self.full)] = 0
        return room

    def free_on(self, hosts: HostSet) -> Counter[tuple[int, ...]]:
        """How many of these hosts have each set of amounts free, with resources in the order of their names."""
        return Counter(map(tuple, self.amounts().take(arrays_of(self.site).positions(hosts), axis=1).T.tolist()))
