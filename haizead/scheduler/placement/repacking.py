"""Makes room on shared hosts by moving bookings that have not begun. That is bin packing, so the effort is bounded."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from haizead.model import hostset
from haizead.model.booking import Booking, hosts_of
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.resources import Vector
from haizead.model.site import Demand
from haizead.slots.host_arrays import Amounts, Numbers
from haizead.slots.load import Load, arrays_of
from haizead.slots.needs import exclusive_hosts, needs_of
from haizead.slots.table import SlotTable

SPARE_HOSTS = 6  # that are looked at, beyond those that are needed
MOST_HOSTS = 64  # that are cleared in one go
STEPS_PER_LACKING_VM = 150  # at least, so a search that is far from fitting gives up at once
# Evicting only what starts later sends a chain of evictions one way, which always works out for VMs of one shape.
EARLIER_COST = 3


class _Tenant(NamedTuple):
    """A booking on one host."""

    cost: float  # how hard it is likely to be to find other hosts for it
    lease_id: int
    start: int
    need: Vector
    booking: Booking


class Repacking:
    """One search. The newcomer evicts as little as it can, and so in turn does whatever finds no other hosts.

    Nothing that has evicted others is moved again, so it ends.
    """

    def __init__(self, table: SlotTable, place: Callable[[Booking, HostSet], bool], steps: int) -> None:
        """`place` adds a booking if it fits with nothing moved."""
        self._table = table
        self._site = table.site
        self._arrays = arrays_of(table.site)
        self._place = place
        self._last_step = table.effort.spent + steps
        self._fixed: set[Booking] = set()
        self._evicted: list[Booking] = []

    def place(self, booking: Booking, avoid: HostSet) -> bool:
        """Call it within a trial, for a booking that does not fit as things are."""
        return self._force(booking, avoid) and self._place_evicted()

    def place_exactly(self, booking: Booking) -> bool:
        """Likewise, on the hosts that it names."""
        table, arrays = self._table, self._arrays
        hosts = hosts_of(booking.placement)
        if hosts & (table.closed(booking.start, booking.end) | ~self._site.hosts):
            return False
        positions, amounts = arrays.footprint(booking.demand, booking.placement)
        short = positions[(self._free(table.load(booking.start, booking.end))[:, positions] < amounts).any(axis=0)]
        victims: list[_Tenant] = []
        for host, tenants in self._tenants(short.tolist(), booking).items():
            if not self._may_go_on() or not (
                found := self._victims(host, tenants, booking, self._need_on(host, booking))
            ):
                return False
            victims += found
        self._evict(victims)
        if not table.admits(booking.demand, booking.placement, booking.start, booking.end):
            return False
        table.add(booking)
        self._fixed.add(booking)
        return self._place_evicted()

    def _may_go_on(self) -> bool:
        return self._table.effort.spent < self._last_step and self._table.effort.allows_more()

    def _place_evicted(self) -> bool:
        while self._evicted:
            self._evicted.sort(key=lambda each: (self._cost(each), each.lease_id, each.start))
            booking = self._evicted.pop()
            if not self._may_go_on() or not (self._place(booking, NO_HOSTS) or self._force(booking, NO_HOSTS)):
                return False
        return True

    def _force(self, booking: Booking, avoid: HostSet) -> bool:
        while self._may_go_on() and (victims := self._cheapest_victims(booking, avoid)):
            self._evict(victims)
            if self._place(booking, avoid):
                self._fixed.add(booking)
                return True
        return False

    def _evict(self, victims: list[_Tenant]) -> None:
        for booking in dict.fromkeys(victim.booking for victim in victims):
            self._table.remove(booking)
            self._table.journal.mark_dirty(booking.lease_id)
            self._evicted.append(booking)

    def _cheapest_victims(self, booking: Booking, avoid: HostSet) -> list[_Tenant]:
        """Whose leaving makes room for one more VM on each of some hosts, of the group that is shortest of room."""
        demand, load = booking.demand, self._table.load(booking.start, booking.end)
        lacks = [group.vms - load.without(avoid).room_for(demand, n) for n, group in enumerate(demand.groups)]
        group = lacks.index(max(lacks))
        if lacks[group] * STEPS_PER_LACKING_VM > self._last_step - self._table.effort.spent:
            return []
        lacking, room = min(max(1, lacks[group]), MOST_HOSTS), load.without(avoid).room_of(demand, group)
        shunned, rules = avoid | self._table.closed(booking.start, booking.end), demand.rules and demand.rules[group]
        if rules:
            shunned |= self._of_no_use(demand, group, room, shunned)
        options: list[list[_Tenant]] = []
        for hosts in self._nearest_hosts(load, demand.shapes[group], room + 1, shunned, lacking + SPARE_HOSTS):
            for host, tenants in self._tenants(hosts, booking).items():
                wanted = (
                    self._capacity(host)
                    if rules and rules.is_exclusive
                    else (int(room[host]) + 1) * demand.shapes[group]
                )
                if victims := self._victims(host, tenants, booking, wanted):
                    options.append(victims)
            if len(options) >= lacking or not self._may_go_on():
                break
        options.sort(key=lambda victims: sum(victim.cost for victim in victims))
        return [victim for victims in options[:lacking] for victim in victims]

    def _of_no_use(self, demand: Demand, group: int, room: Numbers, shunned: HostSet) -> HostSet:
        """The hosts on which room for one more VM would not help a group with rules."""
        arrays, rules = self._arrays, demand.rules[group]
        at_best = Load(self._site, shunned).room_of(demand, group)
        is_of_use = at_best > 0
        if rules.togethers:
            could, does = (arrays.room_by_region(each, rules) for each in (at_best, room))
            best = ((1 + np.pad(does, (0, len(could) - len(does)))) * (could >= demand.groups[group].vms)).argmax()
            is_of_use &= arrays.value_numbers(*rules.togethers) == best
        for values in map(arrays.value_numbers, rules.spreads):
            is_of_use &= ~np.isin(values, values[is_of_use & (room > 0)])
        return ~arrays.host_set(is_of_use)

    def _capacity(self, host: int) -> Vector:
        return next(kind.capacity for kind in self._site.classes if kind.hosts >> host & 1)

    def _need_on(self, host: int, booking: Booking) -> Vector:
        if exclusive_hosts(booking.demand, booking.placement) >> host & 1:
            return self._capacity(host)
        return next(need for need, hosts in needs_of(booking.demand, booking.placement).items() if hosts >> host & 1)

    def _nearest_hosts(
        self, load: Load, vector: Vector, vms: Amounts, shunned: HostSet, at_a_time: int
    ) -> Iterator[list[int]]:
        """The hosts that could hold so many VMs, in order of how little they lack for it."""
        shape, arrays = self._arrays.shape(vector), self._arrays
        wanted = shape.amounts * vms
        hosts = ((arrays.capacity[shape.resources] >= wanted).all(axis=0) & ~arrays.flags(shunned)).nonzero()[0]
        lack = ((wanted - self._free(load)[shape.resources]) / shape.amounts).max(axis=0)
        nearest = hosts[lack[hosts].argsort(kind="stable")].tolist()
        return (nearest[first : first + at_a_time] for first in range(0, len(nearest), at_a_time))

    def _free(self, load: Load) -> Amounts:
        return load.amounts() * ~self._arrays.flags(load.full) if load.full else load.amounts()

    def _tenants(self, hosts: list[int], during: Booking) -> dict[int, list[_Tenant]]:
        """The hardest to move first."""
        table, tenants = self._table, defaultdict[int, list[_Tenant]](list, {host: [] for host in hosts})
        stays = table.shared_hosts().bookings_on(np.array(hosts, np.int64), during.start, during.end)
        for booking in table.whole_bookings(during.start, during.end):
            stays += ((host, booking) for host in hostset.positions(hosts_of(booking.placement) & hostset.of(hosts)))
        table.effort.spend(20 + 6 * len(stays))
        for host, booking in stays:
            cost = self._cost(booking) * (1 if booking.start > during.start else EARLIER_COST)
            tenants[host].append(_Tenant(cost, booking.lease_id, booking.start, self._need_on(host, booking), booking))
        return {host: sorted(each, key=lambda tenant: tenant[:3], reverse=True) for host, each in tenants.items()}

    def _victims(self, host: int, tenants: list[_Tenant], during: Booking, wanted: Vector) -> list[_Tenant]:
        """Tenants whose leaving gives the host `wanted` throughout, and none to spare. Empty if there are no such."""
        capacity, guards = self._capacity(host), self._site.packing.guards
        free = dict.fromkeys({max(during.start, tenant.start) for tenant in tenants}, (capacity | guards) - wanted)
        victims = []
        # Those that cannot move take their room first, and then those that would be the most trouble.
        for tenant in sorted(tenants, key=lambda tenant: self._is_movable(tenant.booking)):
            moments = [time for time in free if tenant.start <= time < tenant.booking.end]
            if all((free[time] - tenant.need) & guards == guards for time in moments):
                for time in moments:
                    free[time] -= tenant.need
            elif self._is_movable(tenant.booking):
                victims.append(tenant)
            else:
                return []
        return victims

    def _is_movable(self, booking: Booking) -> bool:
        return self._table.is_movable(booking) and booking not in self._fixed

    def _cost(self, booking: Booking) -> float:
        room: int = min(map(self._site.room_when_empty, booking.demand.shapes))
        if booking.demand.rules:
            room = min(room, 1 + room * hostset.size(booking.demand.usable) // hostset.size(self._site.hosts))
        return (booking.end - booking.start) / room
