"""Quotas as further fields of a site's totals, so that whatever checks for room checks them too."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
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
    def __init__(self, projects: Projects, totals: Mapping[str, int], first_bit: int) -> None:
        self._projects = projects
        self._by_project: dict[str, list[Quota]] = {}
        self.guards = self.limits = 0
        for project in projects.listed.values():
            for resource, limit in project.quota:
                most = totals.get("cpu" if resource == "vms" else resource, 0)
                quota = Quota(project.name, resource, limit, first_bit, max(most, limit).bit_length() + 2)
                self._by_project.setdefault(project.name, []).append(quota)
                self.limits |= limit << first_bit
                self.guards |= 1 << (first_bit + quota.width)
                first_bit += quota.width + 1

    def binding(self, project: str) -> list[Quota]:
        return [quota for each in self._projects.lineage(project) for quota in self._by_project.get(each.name, ())]

    def headroom(self) -> Vector:
        """More of each quota than the site's leases could take."""
        return sum(1 << (quota.shift + quota.width - 1) for quota in chain(*self._by_project.values()))

    def deficit(self, free: Vector) -> Vector:
        """By how much quotas are exceeded, which shows in a cleared guard bit."""
        exceeded = (each for each in chain(*self._by_project.values()) if not free >> (each.shift + each.width) & 1)
        return sum(((1 << quota.width) - quota.amount_in(free)) << quota.shift for quota in exceeded)

    def charge(self, project: str, groups: Iterable[Group]) -> Vector:
        """A lease that was accepted before a quota was lowered beneath it takes the whole quota, and can still run."""
        wanted = countable(groups)
        return sum(min(wanted[quota.resource], quota.limit) << quota.shift for quota in self.binding(project))


def countable(groups: Iterable[Group]) -> Counter[str]:
    return totals_of(Group(vms, (*resources, ("vms", 1))) for vms, resources in groups)
