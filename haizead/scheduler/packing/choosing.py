"""Chooses hosts for a lease's VMs, among those that have room."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from haizead.model import hostset
from haizead.model.booking import Booking, Placement, Share
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.site import Demand
from haizead.slots.load import HostOrder, Load
from haizead.slots.table import SlotTable

NEIGHBOURING_SLOTS = 16  # how far to look, each way, for bookings to sit next to


def choose_hosts(
    demand: Demand,
    load: Load,
    preferred_hosts: Sequence[HostSet] = (),
    neighbours: Callable[[], Iterable[HostSet]] = tuple,
) -> Placement:
    """Packs the VMs tightly beside `load`, on `preferred_hosts` if it can. Empty if they do not fit.

    Among whole hosts the smallest come next, and then the `neighbours` in time.
    """
    if not demand.whole_hosts:
        from haizead.scheduler.packing.best_fit import best_fit

        return best_fit(demand, load, preferred_hosts)
    idle = load.site.hosts & ~load.busy()
    if hostset.size(idle) < demand.vms:
        return ()
    smallest = (kind.hosts for kind in load.site.classes[:-1])
    hosts = _pick(idle, demand.vms, lambda: chain(preferred_hosts, smallest, neighbours()))
    if len(demand.groups) == 1:
        return (Share(0, hosts, 1),)
    shares = []
    for number, group in enumerate(demand.groups):
        shares.append(Share(number, hostset.lowest(hosts, group.vms), 1))
        hosts ^= shares[-1].hosts
    return tuple(shares)


def fill_in_order(demand: Demand, load: Load, order: HostOrder) -> Placement:
    """Like `choose_hosts`, but takes hosts in an order of the caller's, unless only tight packing fits the groups."""
    if not demand.whole_hosts:
        from haizead.scheduler.packing.best_fit import in_order

        return in_order(demand, load, order)
    idle, shares = load.site.hosts & ~load.busy(), []
    if hostset.size(idle) < demand.vms:
        return ()
    for number, group in enumerate(demand.groups):
        best = order(load, dict.fromkeys(hostset.positions(idle), 1))[: group.vms]
        shares.append(Share(number, hostset.of(best), 1))
        idle ^= shares[-1].hosts
    return tuple(shares)


def neighbours_in_time(table: SlotTable, booking: Booking) -> Iterable[HostSet]:
    """Hosts whose free gap is shortest come first, which leaves the long gaps for long leases."""
    if booking.start <= table.present.start and len(table.upcoming) == len(table.unplaced):
        return ()
    return table.busy_around(booking.start, booking.end, NEIGHBOURING_SLOTS)


def _pick(hosts: HostSet, count: int, preferences: Callable[[], Iterable[HostSet]]) -> HostSet:
    if hostset.size(hosts) == count:
        return hosts
    chosen = NO_HOSTS
    for preferred in preferences():
        found = hostset.size(preferred := preferred & hosts)
        if found == count:
            return chosen | preferred
        if found > count:
            hosts = preferred
        elif found:
            chosen |= preferred
            hosts ^= preferred
            count -= found
    return chosen | hostset.lowest(hosts, count)
