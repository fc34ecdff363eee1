"""The projects that share a site: a tree with weights and quotas."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from haizead.model.resources import Resources

# A project that has leases as well as children competes with them as one more child.
OWN_WEIGHT = 1


class Budget(NamedTuple):
    """The most that a project's leases, with its children's, may spend in a period."""

    cpu_hours: float | None
    charges: float | None
    start: int
    end: int


class Project(NamedTuple):
    name: str
    weight: float = 1
    parent: str | None = None
    quota: Resources = ()  # held at any moment, with its children; "vms" counts VMs
    longest_lease: int | None = None
    book_ahead: int | None = None
    kept_disks: int | None = None  # MiB, with its children
    own_images: int | None = None
    budget: Budget | None = None
    check_in: int | None = None  # for its promises of a start, and its children's, that name none


class Projects:
    def __init__(self, listed: Iterable[Project] = (), last_parents: Mapping[str, str] = {}) -> None:
        self._last_parents = last_parents
        self.listed = {project.name: project for project in listed}
        self.budgets = {name: project.budget for name, project in self.listed.items() if project.budget}

    def with_the_departed(self, last_parents: Mapping[str, str]) -> "Projects":
        """For accounts: what a project used still counts for its parent once it is no longer listed."""
        return Projects(self.listed.values(), last_parents)

    def allows(self, name: str) -> bool:
        return not self.listed or name in self.listed

    def lineage(self, name: str | None) -> Iterator[Project]:
        """The project and its ancestors. One that is not listed stands at the top, with no limits."""
        while name is not None:
            project = self.listed.get(name) or Project(name, parent=self._last_parents.get(name))
            yield project
            name = project.parent

    def is_within(self, name: str, ancestor: str) -> bool:
        return any(project.name == ancestor for project in self.lineage(name))

    def shares(self, competing: Collection[str]) -> Mapping[str, float]:
        """What the weights give each of these projects' own leases, if no other project wants any."""
        weights: dict[str | None, float] = defaultdict(float, dict.fromkeys(competing, OWN_WEIGHT))  # of children
        for project in dict.fromkeys(each for name in competing for each in self.lineage(name)):
            weights[project.parent] += project.weight
        shares = {}
        for name in competing:
            shares[name] = OWN_WEIGHT / weights[name]
            for project in self.lineage(name):
                shares[name] *= project.weight / weights[project.parent]
        return shares
