"""Packs a lease's VMs on the hosts that have room."""

from collections.abc import Callable, Iterable
from itertools import accumulate, chain

from haizead.model import hostset
from haizead.model.booking import Booking, Placement, Share
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.site import Demand, Site
from haizead.policies.readers import Order, place_readers
from haizead.slots.load import Load, Offer
from haizead.slots.table import SlotTable

NEIGHBOURING_SLOTS = 16  # how far to look, each way, for bookings to sit next to

Preferences = Callable[[], Iterable[HostSet]]


def choose_hosts(site: Site, demand: Demand, load: Load, preferences: Preferences = tuple) -> Placement:
    """Packs the VMs tightly beside `load`, taking equally good hosts in the order preferred. Empty if it cannot."""
    if demand.readings:
        return _place_readers(site, demand, load, lambda _, offers: _tightest_first(site, offers))
    if len(demand.groups) > 1:
        return _pack_groups(site, demand, load, preferences, _fill) or _pack_groups(
            site, demand, load, preferences, _spread
        )
    if demand.whole_hosts:
        idle = site.hosts & ~load.busy()
        return (Share(0, _pick(idle, demand.vms, preferences), 1),) if hostset.size(idle) >= demand.vms else ()
    return _fill(0, demand.vms, _tightest_first(site, load.offers(site, demand.shapes[0])), preferences)


def fill_in_order(site: Site, demand: Demand, load: Load, order: Order) -> Placement:
    """Like `choose_hosts`, but takes hosts in an order of the caller's, unless only tight packing fits the groups."""
    if demand.readings:
        return _place_readers(site, demand, load, order)
    filling, placement = Load(load.full, load.shared), list[Share]()
    for group in _hardest_first(site, demand):
        offers, vms = filling.offers(site, demand.shapes[group]), demand.groups[group].vms
        if sum(offer.vms * hostset.size(offer.hosts) for offer in offers) < vms:
            return choose_hosts(site, demand, load) if placement else ()
        shares = _fill(group, vms, order(filling, offers), tuple)
        filling.add(demand, shares)
        placement += shares
    return tuple(placement)


def _place_readers(site: Site, demand: Demand, load: Load, order: Order) -> Placement:
    return place_readers(site, demand, load, _hardest_first(site, demand), order)


def _hardest_first(site: Site, demand: Demand) -> list[int]:
    empty = Load(NO_HOSTS, {})
    return sorted(range(len(demand.groups)), key=lambda group: empty.room_for(site, demand.shapes[group]))


def tight_in_time(table: SlotTable, booking: Booking, favourites: Iterable[HostSet] = ()) -> Preferences:
    """Prefers `favourites`, then hosts whose free gap is shortest, which leaves the long gaps for long leases."""

    def neighbours() -> Iterable[HostSet]:
        if booking.start <= table.present.start and len(table.upcoming) == len(table.unplaced):
            return ()
        return table.busy_around(booking.start, booking.end, NEIGHBOURING_SLOTS)

    return lambda: chain(favourites, neighbours())


def _pick(hosts: HostSet, count: int, preferences: Preferences) -> HostSet:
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


def _tightest_first(site: Site, offers: list[Offer]) -> list[Offer]:
    """Hosts with special resources come last. Among the others, those with the least room come first."""
    if len(site.classes) == 1:
        return offers  # they come in that order
    return sorted(offers, key=lambda offer: (len(site.classes[offer.host_class].resources), offer.vms, not offer.used))


def _fill(group: int, vms: int, offers: list[Offer], preferences: Preferences) -> Placement:
    if not any(room >= vms for room in accumulate(offer.vms * hostset.size(offer.hosts) for offer in offers)):
        return ()
    shares: dict[int, HostSet] = {}
    for _, room, _, hosts in offers:
        while vms and hosts:
            each = min(room, vms)
            taken = _pick(hosts, min(vms // each, hostset.size(hosts)), preferences)
            shares[each] = shares.get(each, NO_HOSTS) | taken
            hosts ^= taken
            vms -= each * hostset.size(taken)
        if not vms:
            break
    return tuple(Share(group, hosts, each) for each, hosts in shares.items())


def _spread(group: int, vms: int, offers: list[Offer], preferences: Preferences) -> Placement:
    """Like `_fill`, with as few of the group's VMs on any one host as will do."""
    most = 1
    while offers:
        capped = [offer._replace(vms=min(offer.vms, most)) for offer in offers]
        if (shares := _fill(group, vms, capped, preferences)) or capped == offers:
            return shares
        most += 1 + most // 8
    return ()


def _pack_groups(
    site: Site,
    demand: Demand,
    load: Load,
    preferences: Preferences,
    strategy: Callable[[int, int, list[Offer], Preferences], Placement],
) -> Placement:
    load = Load(load.full, load.shared)
    placement: Placement = ()
    for group in _hardest_first(site, demand):
        offers = _tightest_first(site, load.offers(site, demand.shapes[group]))
        shares = strategy(group, demand.groups[group].vms, offers, preferences)
        if not shares:
            return ()
        load.add(demand, shares)
        placement += shares
    return placement
