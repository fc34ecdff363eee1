"""Quotas as further fields of a site's totals, so that whatever checks for room checks them too.

A site's network devices are counted in the same way, as a quota that binds every lease of more than one VM.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from haizead.model.projects import Projects
from haizead.model.resources import Group, Vector, totals_of


class Quota(NamedTuple):
    project: str
    resource: str
    limit: int
    shift: int
    width: int  # enough for all that the site has, on top of the limit

    def amount_in(self, vector: Vector) -> int:
        return vector >> self.shift & (1 << self.width) - 1


class Quotas:
    def __init__(self, projects: Projects, totals: Mapping[str, int], first_bit: int, networks: int = 0) -> None:
        self._projects, self._first_bit = projects, first_bit
        self._all: list[Quota] = []
        self._by_project: dict[str, list[Quota]] = {}
        self.guards = self.limits = 0
        for project in projects.listed.values():
            for resource, limit in project.quota:
                most = totals.get("cpu" if resource == "vms" else resource, 0)
                self._by_project.setdefault(project.name, []).append(self._add(project.name, resource, limit, most))
        self.project_fields = (1 << self.guards.bit_length()) - 1
        self.networks = self._add("", "networks", networks, totals.get("cpu", 0)) if networks else None

    def binding(self, project: str) -> list[Quota]:
        return [quota for each in self._projects.lineage(project) for quota in self._by_project.get(each.name, ())]

    def charged(self, project: str, vms: int) -> list[Quota]:
        """All that such a lease counts against."""
        return self.binding(project) + ([self.networks] if self.networks and needs_network(vms) else [])

    def headroom(self) -> Vector:
        """More of each quota than the site's leases could take."""
        top_bits = 0
        for quota in self._all:
            top_bits |= 1 << (quota.shift + quota.width - 1)
        return top_bits

    def deficit(self, free: Vector) -> Vector:
        """By how much quotas are exceeded, which shows in a cleared guard bit."""
        exceeded = (each for each in self._all if not free >> (each.shift + each.width) & 1)
        return sum(((1 << quota.width) - quota.amount_in(free)) << quota.shift for quota in exceeded)

    def charge(self, project: str, groups: Iterable[Group]) -> Vector:
        """A lease that was accepted before a quota was lowered beneath it takes the whole quota, and can still run."""
        wanted = countable(groups)
        return sum(
            (1 if quota is self.networks else min(wanted[quota.resource], quota.limit)) << quota.shift
            for quota in self.charged(project, wanted["vms"])
        )

    def _add(self, project: str, resource: str, limit: int, most: int) -> Quota:
        shift = self.guards.bit_length() or self._first_bit
        self._all.append(quota := Quota(project, resource, limit, shift, max(most, limit).bit_length() + 2))
        self.limits |= limit << shift
        self.guards |= 1 << (shift + quota.width)
        return quota


def needs_network(vms: int) -> bool:
    return vms > 1


def countable(groups: Iterable[Group]) -> Counter[str]:
    return totals_of(Group(vms, (*resources, ("vms", 1))) for vms, resources in groups)
