"""Places VMs that read from other hosts, where each takes bandwidth on two hosts at once."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from haizead.model import hostset
from haizead.model.booking import Placement, Share
from haizead.model.hostset import NO_HOSTS
from haizead.model.resources import Vector
from haizead.model.site import Demand
from haizead.slots.host_arrays import Amounts, Numbers
from haizead.slots.load import Load, arrays_of

# Is given the room on each host for VMs of a shape, and returns the hosts that have any, best first.
Ranking: TypeAlias = Callable[[Load, Vector, Numbers], Numbers]

_UNLIMITED = np.iinfo(np.int64).max


def place_readers(demand: Demand, load: Load, groups: list[int], rank: Ranking) -> Placement:
    """Takes hosts in the order given or, if that fails, those that hold the input first, where a VM needs least."""
    for local_first in (False, True):
        filling, placement = Load(load.site, load.full, load.amounts().copy()), list[Share]()
        for group in groups:
            shape, vms = demand.shapes[group], demand.groups[group].vms
            if (room := filling.room(shape, vms)).sum() < vms:
                break
            hosts = rank(filling, shape, room)
            if local_first:
                hosts = local_ones_first(demand, load, group, hosts)
            if not (shares := fill(demand, filling, group, hosts.tolist(), vms)):
                break
            placement += shares
        else:
            return tuple(placement)
    return ()


def local_ones_first(demand: Demand, load: Load, group: int, hosts: Numbers) -> Numbers:
    return hosts[np.argsort(~arrays_of(load.site).flags(demand.inputs[group])[hosts], kind="stable")]


def fill(demand: Demand, load: Load, group: int, hosts: list[int], most_on_each: int) -> list[Share]:
    """Takes what it places from the load's own amounts. A source may be closed to new VMs, and still be read from."""
    arrays, free = arrays_of(load.site), load.amounts()
    shape, (here, at_source), left = demand.shapes[group], demand.readings[group], demand.groups[group].vms
    sources, can_read, shares = arrays.positions(demand.inputs[group])[::-1], True, []

    def room_in(amounts: Amounts, need: Vector, most: int) -> Numbers:
        return arrays.shape(need).room_in(amounts, most)

    for position in hosts:
        host = hostset.span(position, position + 1)
        is_remote = bool(at_source) and not host & demand.inputs[group]
        need = shape + here * is_remote
        vms = (
            int(room_in(free[:, position : position + 1], need, min(left, most_on_each))[0])
            if can_read or not is_remote
            else 0
        )
        while vms:
            served, source = vms, NO_HOSTS
            if is_remote:
                rooms = room_in(free.take(sources, axis=1), at_source, _UNLIMITED)
                if not (served := min(vms, int(rooms.max()))):
                    can_read = False
                    break
                best = int(sources[rooms.argmax()])
                source = hostset.span(best, best + 1)
                free[:, best : best + 1] -= served * arrays.column(at_source)
            free[:, position : position + 1] -= served * arrays.column(need)
            shares.append(Share(group, host, served, source))
            vms, left = vms - served, left - served
        if not left:
            return shares
    return []
