"""Packs VMs on shared or unlike hosts."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from haizead.model import hostset
from haizead.model.booking import Placement, Share
from haizead.model.hostset import HostSet
from haizead.model.resources import Vector
from haizead.model.site import Demand, Site
from haizead.scheduler.packing.remote_reads import Ranking, place_readers
from haizead.scheduler.packing.ruled_fit import place_by_rules
from haizead.slots.host_arrays import Numbers
from haizead.slots.load import HostOrder, Load, arrays_of

_EXACT = 1_000_000_000  # so that losses which differ by rounding alone are equal


def best_fit(demand: Demand, load: Load, preferred_hosts: Sequence[HostSet] = ()) -> Placement:
    rank = partial(_least_wasteful_first, preferred_hosts)
    if demand.rules:
        return place_by_rules(demand, load, rank)
    if demand.readings:
        return place_readers(demand, load, _hardest_first(load.site, demand), rank)
    placement = _pack(demand, load, rank, _as_it_is)
    return placement or (_pack(demand, load, rank, _levelled) if len(demand.groups) > 1 else ())


def in_order(demand: Demand, load: Load, order: HostOrder) -> Placement:
    def rank(load: Load, shape: Vector, allowed: Numbers) -> Numbers:
        room, hosts = load.room(shape, np.iinfo(np.int64).max), allowed.nonzero()[0]
        return np.array(order(load, dict(zip(hosts.tolist(), room[hosts].tolist(), strict=True))), np.int64)

    if demand.rules:
        return place_by_rules(demand, load, rank) or (best_fit(demand, load) if len(demand.groups) > 1 else ())
    if demand.readings:
        return place_readers(demand, load, _hardest_first(load.site, demand), rank)
    return _pack(demand, load, rank, _as_it_is) or (best_fit(demand, load) if len(demand.groups) > 1 else ())


def _least_wasteful_first(preferred_hosts: Sequence[HostSet], load: Load, vector: Vector, room: Numbers) -> Numbers:
    """A host is only as useful as its scarcest resource, so VMs go where they take least of that.

    That pairs VMs that need much memory with those that need many cores. Among equals the fullest host comes first.
    Hosts with special resources come last, and before them those that are not preferred.
    """
    arrays, hosts = arrays_of(load.site), room.nonzero()[0]
    if len(hosts) == 1:
        return hosts
    shape, vms = arrays.shape(vector), room[hosts]
    before = load.amounts()[shape.resources].take(hosts, axis=1) / shape.usual
    after = before - shape.amounts / shape.usual * vms
    loss = np.rint((np.minimum.reduce(before) - np.minimum.reduce(after)) * _EXACT / vms)
    others = (~arrays.flags(each)[hosts] for each in reversed(preferred_hosts))
    return hosts[np.lexsort((np.add.reduce(before), loss, *others, arrays.specialness[hosts]))]


def _pack(demand: Demand, load: Load, rank: Ranking, limit: Callable[[Numbers, int], Numbers]) -> Placement:
    load, placement = load.without(), list[Share]()
    for group in _hardest_first(load.site, demand):
        shape, vms = demand.shapes[group], demand.groups[group].vms
        room = load.room(shape, vms)
        if np.add.reduce(room) < vms:
            return ()
        room = limit(room, vms)
        hosts = rank(load, shape, room)[:vms]
        by_count: dict[int, list[int]] = {}
        for host, most in zip(hosts.tolist(), room[hosts].tolist(), strict=True):
            by_count.setdefault(min(most, vms), []).append(host)
            if (vms := vms - most) <= 0:
                break
        placement += (Share(group, hostset.of(members), count) for count, members in by_count.items())
        if len(demand.groups) > 1:
            load.free = free = load.amounts().copy()
            column = arrays_of(load.site).column(shape)
            for count, members in by_count.items():
                free[:, members] -= count * column
    return tuple(placement)


def _as_it_is(room: Numbers, _: int) -> Numbers:
    return room


def _levelled(room: Numbers, vms: int) -> Numbers:
    """With as few of the VMs on any one host as will do."""
    most = -(-vms // int(np.count_nonzero(room)))
    while np.minimum(room, most).sum() < vms:
        most += 1 + most // 8
    return np.minimum(room, most)


@lru_cache(maxsize=256)
def _hardest_first(site: Site, demand: Demand) -> list[int]:
    groups = range(len(demand.groups))
    return sorted(groups, key=lambda group: site.room_when_empty(demand.shapes[group])) if len(groups) > 1 else [0]
