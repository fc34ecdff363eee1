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
from haizead.slots.load import Load, Offer

if TYPE_CHECKING:
    from haizead.scheduler.planning.plan import Plan


def offers_in_order(plan: "Plan", lease: Lease, booking: Booking, load: Load, offers: list[Offer]) -> list[Offer]:
    """Hosts that have the lease's image or saved VMs, or that it has been told of, stay ahead of the others."""
    site, steady, crowds = plan.site, _steady_for(plan, booking), _preemptible_leases(plan, booking)
    peaks: dict[int, Counter[str]] = {}
    for used, members in load.shared.items():
        use = Counter(dict(site.packing.unpack(used)))
        for host in hostset.positions(members):
            peaks[host] = peaks.get(host, use) | use
    singles = sorted((host, offer) for offer in offers for host in hostset.positions(offer.hosts))
    hosts = []
    for host, offer in singles:
        bookable = site.packing.unpack(site.classes[offer.host_class].capacity)
        capacity, peak = tuple(each for each in bookable if each[1]), peaks.get(host, Counter())
        hosts.append(
            plugins.Host(
                name=site.names.names[host],
                capacity=amounts(capacity),
                free=amounts(tuple((name, amount - peak[name]) for name, amount in capacity)),
                room=offer.vms,
                preemptible_leases=crowds[host],
                holds_input=bool(lease.demand.inputs & hostset.span(host, host + 1)),
                steady_for=steady.get(host, booking.end - booking.start),
            )
        )
    ranked = [singles[position] for position in plan.policies.order("host_selection", hosts, describe(lease))]
    ordered = [offer._replace(hosts=hostset.span(host, host + 1)) for host, offer in ranked]
    favourites = booking.favourites | hosts_of(booking.placement)
    return sorted(ordered, key=lambda offer: not offer.hosts & favourites)


def _steady_for(plan: "Plan", booking: Booking) -> dict[int, int]:
    changed = NO_HOSTS
    steady: dict[int, int] = {}
    for slot in islice(plan.table.slots(booking.start, booking.end), 1, None):
        differing = slot.flips | sum((slot.rises or {}).values())  # no host is in two of them
        steady |= dict.fromkeys(hostset.positions(differing & ~changed), slot.start - booking.start)
        changed |= differing
    return steady


def _preemptible_leases(plan: "Plan", booking: Booking) -> Counter[int]:
    there = {*plan.table.overlapping(booking.start, booking.end), *plan.lifted}
    leases = (each for each in there if each.lease_id in plan.preemptible and each.lease_id != booking.lease_id)
    return Counter(host for each in leases for host in hostset.positions(hosts_of(each.placement)))
