"""The hosts of a site, and what a lease's VMs ask of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from haizead.model import hostnames, hostset
from haizead.model.hostnames import HostNames
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.projects import Projects
from haizead.model.quotas import Quotas
from haizead.model.request import Request
from haizead.model.resources import BANDWIDTHS, NETWORK, Group, Packing, Resources, Vector, in_words, totals_of


class HostGroup(NamedTuple):
    """Like hosts, as the configuration lists them."""

    names: Sequence[str]
    resources: Resources


class HostClass(NamedTuple):
    """All the hosts that have one capacity."""

    hosts: HostSet
    resources: Resources
    capacity: Vector  # what may be booked, which is more bandwidth than there is if that is overbooked


class RemoteRead(NamedTuple):
    """What a VM of one group takes, beyond its shape, on a host that does not hold its input."""

    here: Vector
    at_source: Vector


@dataclass(frozen=True, slots=True, eq=False)
class Demand:
    """A lease's groups of VMs, in the terms of one site."""

    groups: tuple[Group, ...]
    vms: int
    shapes: tuple[Vector, ...] = ()  # the least that a VM takes
    total: Vector = 0  # with `quota` in it
    whole_hosts: bool = False  # each VM fits on any host and takes all its cores, so counting hosts is enough
    impossible: str = ""  # why not even the empty site could hold it; it has no vectors then
    quota: Vector = 0
    inputs: HostSet = NO_HOSTS
    readings: tuple[RemoteRead, ...] = ()  # empty unless it has input hosts and asks for bandwidth


class Site:
    def __init__(
        self,
        groups: Iterable[HostGroup],
        projects: Projects | None = None,
        io_overbooking: float = 1,
        names: HostNames | None = None,
        networks: Sequence[str] = (),
    ) -> None:
        """With the `names` of an earlier site, hosts keep their positions."""
        self.names = names or HostNames()
        self.projects = projects or Projects()
        self.networks = tuple(dict.fromkeys(networks))  # devices, each of which is one lease's private network
        self.io_overbooking = Fraction(str(io_overbooking))
        members: dict[Resources, HostSet] = {}
        for hosts_named, resources in groups:
            members[resources] = members.get(resources, NO_HOSTS) | self.names.add(hosts_named)
        self.hosts = NO_HOSTS
        self.totals: Counter[str] = Counter()
        for resources, hosts in members.items():
            self.hosts |= hosts
            self.totals.update({name: amount * hostset.size(hosts) for name, amount in self._bookable(resources)})
        self.packing = Packing(self.totals)
        self.quotas = Quotas(self.projects, self.totals, self.packing.guards.bit_length(), len(self.networks))
        self.guards = self.packing.guards | self.quotas.guards
        self.capacity = self.packing.pack(tuple(self.totals.items())) | self.quotas.limits
        # Plain and small hosts come first, so that the special ones stay free for the VMs that need them.
        self.classes = [
            HostClass(members[resources], resources, self.packing.pack(self._bookable(resources)))
            for resources in sorted(members, key=lambda resources: (len(resources), resources))
        ]
        # Only then can VMs be said to take whole hosts. One that reads from another host would take a part of that.
        cores = {dict(kind.resources)["cpu"] for kind in self.classes}
        self.has_like_hosts = len(cores) == 1 and not self.totals.keys() & BANDWIDTHS
        self._least_host = {name: min(dict(each).get(name, 0) for each in members) for name in self.totals}
        self.demand = lru_cache(maxsize=4096)(self._demand)
        self.room_when_empty = lru_cache(maxsize=4096)(self._room_when_empty)

    def demand_of(self, request: Request) -> Demand:
        return self.demand(request.groups, request.project if self.quotas.guards else "", request.input_hosts)

    def dominant_share(self, total: Vector) -> float:
        return max(amount / self.totals[name] for name, amount in self.packing.unpack(total))

    def _room_when_empty(self, shape: Vector) -> int:
        return sum(hostset.size(kind.hosts) * self.packing.times(kind.capacity, shape) for kind in self.classes)

    def _bookable(self, resources: Resources) -> Resources:
        factor = self.io_overbooking
        return tuple((name, int(amount * factor) if name in BANDWIDTHS else amount) for name, amount in resources)

    def _demand(self, groups: tuple[Group, ...], project: str = "", input_hosts: str | None = None) -> Demand:
        vms = sum(group.vms for group in groups)
        names = hostnames.expand(input_hosts) if input_hosts else []
        inputs = {name: self.names.find(name) & self.hosts for name in names}
        if unknown := next((name for name, host in inputs.items() if not host), None):
            return Demand(groups, vms, impossible=f"Its input is said to be on {unknown}, which is not in the site.")
        least = tuple(Group(count, _without(NETWORK, amounts)) for count, amounts in groups) if inputs else groups
        if reason := self._why_absent(groups) or self._why_impossible(least):
            return Demand(groups, vms, impossible=reason)
        # Every VM needs some CPU, so one that takes all of a host's leaves nothing that another could use.
        whole_hosts = self.has_like_hosts and all(self._fills_any_host(group.resources) for group in groups)
        least_host = tuple(self._least_host.items())
        shapes = tuple(self.packing.pack(least_host if whole_hosts else group.resources) for group in least)
        quota = self.quotas.charge(project, groups) if project else 0
        total = quota + sum(group.vms * shape for group, shape in zip(groups, shapes, strict=True))
        readings = self._readings(groups) if inputs else ()
        return Demand(groups, vms, shapes, total, whole_hosts, "", quota, sum(inputs.values()), readings)

    def _fills_any_host(self, resources: Resources) -> bool:
        least = self._least_host
        return dict(resources)["cpu"] == least["cpu"] and all(amount <= least[name] for name, amount in resources)

    def _readings(self, groups: tuple[Group, ...]) -> tuple[RemoteRead, ...]:
        def part(resources: Resources, *names: str) -> Vector:
            return self.packing.pack(tuple((name, amount) for name, amount in resources if name in names))

        readings = tuple(RemoteRead(part(amounts, NETWORK), part(amounts, *BANDWIDTHS)) for _, amounts in groups)
        return readings if any(reading.at_source for reading in readings) else ()

    def _why_absent(self, groups: tuple[Group, ...]) -> str:
        names = (name for _, resources in groups for name, _ in resources)
        return next((f"No host has any {name}." for name in names if not self.totals[name]), "")

    def _why_impossible(self, groups: tuple[Group, ...]) -> str:
        for vms, resources in groups:
            most = sum(hostset.size(kind.hosts) * self._vms_on(kind, resources) for kind in self.classes)
            if not most:
                return f"No host is large enough for a VM with {in_words(resources)}."
            if most < vms:
                return f"The site holds at most {most} VM{'s' * (most > 1)} with {in_words(resources)}, not {vms}."
        for name, amount in totals_of(groups).items():
            if amount > self.totals[name]:
                return f"The VMs need {in_words(((name, amount),))} in all, which is more than the site has."
        return ""

    def _vms_on(self, kind: HostClass, resources: Resources) -> int:
        real, bookable = dict(kind.resources), dict(self._bookable(kind.resources))
        return min(bookable[name] // amount if amount <= real.get(name, 0) else 0 for name, amount in resources)


def _without(unwanted: str, resources: Resources) -> Resources:
    return tuple((name, amount) for name, amount in resources if name != unwanted)
