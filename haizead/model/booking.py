"""A claim on hosts for a period."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from haizead.model import hostset
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.site import Demand

FOREVER = 1 << 62


class Share(NamedTuple):
    """Each of `hosts` has `vms` VMs of the lease's group number `group`."""

    group: int
    hosts: HostSet
    vms: int
    source: HostSet = NO_HOSTS  # the one host that they read their input from, if that is another


Placement: TypeAlias = tuple[Share, ...]


def hosts_of(placement: Placement) -> HostSet:
    if len(placement) == 1:
        return placement[0].hosts
    hosts = NO_HOSTS
    for share in placement:
        hosts |= share.hosts
    return hosts


def vms_by_host(placement: Placement) -> dict[int, HostSet]:
    """The placement's hosts, by how many of its VMs they have in all."""
    counts: dict[int, HostSet] = {}
    for _, hosts, vms, _ in placement:
        counts = shifted(counts, hosts, vms)
    return counts


def sources_of(placement: Placement) -> Placement:
    """The hosts that serve VMs elsewhere, with how many they serve."""
    return tuple(Share(group, source, vms * hostset.size(hosts)) for group, hosts, vms, source in placement if source)


def restricted(placement: Placement, hosts: HostSet) -> Placement:
    return tuple(share._replace(hosts=share.hosts & hosts) for share in placement if share.hosts & hosts)


def levels_by_group(placement: Placement, less: Placement) -> dict[int, dict[int, HostSet]]:
    """For each group, the hosts by how many more of its VMs they have in `placement` than in `less`."""
    levels: dict[int, dict[int, HostSet]] = {}
    for sign, shares in ((1, placement), (-1, less)):
        for group, hosts, vms, _ in shares:
            levels[group] = shifted(levels.get(group, {}), hosts, sign * vms)
    return levels


def moved(placement: Placement, leaving: Placement, arriving: Placement) -> Placement:
    levels = levels_by_group(placement + arriving, less=leaving)
    return tuple(Share(group, hosts, vms) for group in levels for vms, hosts in sorted(levels[group].items()))


def shifted(levels: dict[int, HostSet], hosts: HostSet, amount: int) -> dict[int, HostSet]:
    """Adds `amount` to the level of each of `hosts`, in a copy of a map from levels to hosts that omits level 0."""
    result = levels.copy()
    moves = [(level, moving) for level, members in levels.items() if (moving := members & hosts)]
    for level, moving in moves:
        hosts &= ~moving
        if staying := result[level] ^ moving:
            result[level] = staying
        else:
            del result[level]
    if hosts:
        moves.append((0, hosts))
    for level, moving in moves:
        if level := level + amount:
            result[level] = result.get(level, NO_HOSTS) | moving
    return result


@dataclass(slots=True, eq=False)
class Booking:
    """Room for `demand` during [start, end). Its fields change only while it is out of the slot table."""

    lease_id: int
    start: int
    end: int
    demand: Demand
    placement: Placement = ()  # empty while the booking counts against the totals alone
    pinned: bool = False  # an image or saved VMs tie it to its hosts
    preferred_hosts: HostSet = NO_HOSTS
