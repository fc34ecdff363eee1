"""The hosts of a site, and what a lease's VMs ask of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from haizead.model import hostset
from haizead.model.hostnames import HostNames
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.resources import Group, Packing, Resources, Vector, in_user_units


class HostGroup(NamedTuple):
    """Like hosts, as the configuration lists them."""

    names: Sequence[str]
    resources: Resources


class HostClass(NamedTuple):
    """All the hosts that have one capacity."""

    hosts: HostSet
    resources: Resources
    capacity: Vector


@dataclass(frozen=True, slots=True, eq=False)
class Demand:
    """A lease's groups of VMs, in the terms of one site."""

    groups: tuple[Group, ...]
    vms: int
    shapes: tuple[Vector, ...] = ()
    total: Vector = 0
    whole_hosts: bool = False  # the hosts are all alike and each VM fills one, so counting hosts is enough
    impossible: str = ""  # why not even the empty site could hold it; it has no vectors then


class Site:
    def __init__(self, groups: Iterable[HostGroup]) -> None:
        self.names = HostNames()
        members: dict[Resources, HostSet] = {}
        for names, resources in groups:
            members[resources] = members.get(resources, NO_HOSTS) | self.names.add(names)
        self.hosts = NO_HOSTS
        self.totals: Counter[str] = Counter()
        for resources, hosts in members.items():
            self.hosts |= hosts
            self.totals.update({name: amount * hostset.size(hosts) for name, amount in resources})
        self.packing = Packing(self.totals)
        self.capacity = self.packing.pack(tuple(self.totals.items()))
        # Plain and small hosts come first, so that the special ones stay free for the VMs that need them.
        self.classes = [
            HostClass(members[resources], resources, self.packing.pack(resources))
            for resources in sorted(members, key=lambda resources: (len(resources), resources))
        ]
        self.demand = lru_cache(maxsize=4096)(self._demand)
        self.vms_fitting = lru_cache(maxsize=65536)(self.packing.times)

    def _demand(self, groups: tuple[Group, ...]) -> Demand:
        vms = sum(group.vms for group in groups)
        if reason := self._why_impossible(groups):
            return Demand(groups, vms, impossible=reason)
        cpu = dict(self.classes[0].resources)["cpu"]
        whole_hosts = len(self.classes) == 1 and all(dict(group.resources)["cpu"] == cpu for group in groups)
        # Every VM needs some CPU, so one that takes all of a host's leaves nothing there that another could use.
        shapes = tuple(
            self.classes[0].capacity if whole_hosts else self.packing.pack(group.resources) for group in groups
        )
        total = sum(group.vms * shape for group, shape in zip(groups, shapes, strict=True))
        return Demand(groups, vms, shapes, total, whole_hosts)

    def _why_impossible(self, groups: tuple[Group, ...]) -> str:
        wanted: Counter[str] = Counter()
        for vms, resources in groups:
            for name, amount in resources:
                if not self.totals[name]:
                    return f"No host has any {name}."
                wanted[name] += vms * amount
            most = sum(hostset.size(kind.hosts) * _vms_on(kind, resources) for kind in self.classes)
            if not most:
                return f"No host is large enough for a VM with {_describe(resources)}."
            if most < vms:
                return f"The site holds at most {most} VM{'s' * (most > 1)} with {_describe(resources)}, not {vms}."
        for name, amount in wanted.items():
            if amount > self.totals[name]:
                return f"The VMs need {_describe(((name, amount),))} in all, which is more than the site has."
        return ""


def _vms_on(kind: HostClass, resources: Resources) -> int:
    capacity = dict(kind.resources)
    return min(capacity.get(name, 0) // amount for name, amount in resources)


def _describe(resources: Resources) -> str:
    return " and ".join(
        f"{amount} MiB of {name}" if name in ("memory", "disk") else f"{amount} {name}"
        for name, amount in in_user_units(resources).items()
    )
