"""Quotas as further fields of a site's totals, so that whatever checks for room checks them too."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from haizead.model.projects import Projects
from haizead.model.resources import Group, Vector, totals_of


class Quota(NamedTuple):
    project: str
    resource: str
    limit: int
    shift: int

    def amount_in(self, vector: Vector) -> int:
        return vector >> self.shift & (1 << self.width) - 1

    @property
    def width(self) -> int:
        return max(1, self.limit.bit_length())


class Quotas:
    def __init__(self, projects: Projects, first_bit: int) -> None:
        self._projects = projects
        self._by_project: dict[str, list[Quota]] = {}
        self.guards = self.limits = 0
        for project in projects.listed.values():
            for resource, limit in project.quota:
                quota = Quota(project.name, resource, limit, first_bit)
                self._by_project.setdefault(project.name, []).append(quota)
                self.limits |= limit << first_bit
                self.guards |= 1 << (first_bit + quota.width)
                first_bit += quota.width + 1

    def binding(self, project: str) -> list[Quota]:
        return [quota for each in self._projects.lineage(project) for quota in self._by_project.get(each.name, ())]

    def charge(self, project: str, groups: Iterable[Group]) -> Vector:
        """A lease that was accepted before a quota was lowered beneath it takes the whole quota, and can still run."""
        wanted = countable(groups)
        return sum(min(wanted[quota.resource], quota.limit) << quota.shift for quota in self.binding(project))


def countable(groups: Iterable[Group]) -> Counter[str]:
    return totals_of(Group(vms, (*resources, ("vms", 1))) for vms, resources in groups)
