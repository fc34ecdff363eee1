"""Queue orders that share the site between projects, pack it tightly, or do some of each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil

from haizead import plugins
from haizead.model.projects import OWN_WEIGHT, Project, Projects
from haizead.plugins import Lease, Site
from haizead.policies.fitness import FreeRoom
from haizead.policies.options import option

Standing = tuple[float, ...]


@dataclass(slots=True, eq=False)
class _Branch:
    """A project with all that is below it, or the leaf that has a project's own leases."""

    weight: float
    parent: "_Branch | None" = None
    children: "list[_Branch]" = field(default_factory=list)  # that have leases left
    leases: list[Lease] = field(default_factory=list)
    has: dict[str, float] = field(default_factory=dict)
    standing: Standing = ()

    def add(self, amounts: Mapping[str, float]) -> None:
        if not self.parent:
            return
        for name, amount in amounts.items():
            self.has[name] = self.has.get(name, 0) + amount
        # Rounded, or equal shares that were summed differently would not tie.
        self.standing = tuple(sorted((round(each / self.weight, 9) for each in self.has.values()), reverse=True))
        self.parent.add(amounts)

    def oldest(self) -> int:
        return self.leases[0].id if self.leases else min(child.oldest() for child in self.children)

    def join(self) -> None:
        if self.parent and not self.leases and not self.children:
            self.parent.join()
            self.parent.children.append(self)

    def leave_if_empty(self) -> None:
        if self.parent and not self.leases and not self.children:
            self.parent.children.remove(self)
            self.parent.leave_if_empty()


class Drf:
    """Goes down the tree to the least served project, gives its oldest lease a turn, counts that, and repeats."""

    def __init__(self, fairness: float = 1, patience: float = 4, depth: int = 32) -> None:
        self._fairness, self._patience = option("fairness", fairness, 0, 1), option("patience", patience, 1)
        self.depth = int(option("depth", depth, 1))
        self.state: dict[str, list[int]] = {}  # each project's oldest lease, and since when it has been that

    def order(self, leases: Sequence[Lease], site: Site) -> Iterator[Lease]:
        projects = site.projects()
        root, leaves = self._tree(leases, projects, site)
        room = FreeRoom(site) if self._fairness < 1 else None
        urgent = self._overdue(leaves, projects, site)
        while root.children:
            leaf, lease = urgent.pop() if urgent else self._choose(root, room if room and room.is_useful else None)[1:]
            yield lease
            if room:
                room.take(lease)
            leaf.leases = [other for other in leaf.leases if other is not lease]
            leaf.add(self._cost(lease, site))
            leaf.leave_if_empty()

    def _had(self, held: Mapping[str, float], use: float, site: Site) -> Mapping[str, float]:
        return {name: held.get(name, 0) / amount for name, amount in site.capacity.items()}

    def _cost(self, lease: Lease, site: Site) -> Mapping[str, float]:
        return self._had(lease.resources, _site_seconds(lease, site), site)

    def _tree(
        self, leases: Sequence[Lease], projects: Mapping[str, plugins.Project], site: Site
    ) -> tuple[_Branch, dict[str, _Branch]]:
        branches: dict[str | None, _Branch] = {name: _Branch(project.weight) for name, project in projects.items()}
        root = branches[None] = _Branch(1)
        leaves = {name: _Branch(OWN_WEIGHT, branches[name]) for name in projects}
        for name, project in projects.items():
            branches[name].parent = branches[project.parent]
        for name, project in projects.items():
            leaves[name].add(self._had(project.held, project.use, site))
        for lease in leases:
            leaves[lease.project].join()
            leaves[lease.project].leases.append(lease)
        return root, {name: leaf for name, leaf in leaves.items() if leaf.leases}

    def _choose(self, branch: _Branch, room: FreeRoom | None) -> tuple[float, _Branch, Lease]:
        """Of the first few in fair order, the one that fits the free room best."""
        if not room:
            while branch.children:
                branch = branch.children[0] if len(branch.children) == 1 else min(branch.children, key=_turn)
            return 0, branch, branch.leases[0]
        if branch.leases:
            choices = [(room.fitness(lease), branch, lease) for lease in branch.leases[: self._few(branch.leases)]]
        else:
            children = sorted(branch.children, key=_turn)[: self._few(branch.children)]
            choices = [self._choose(child, room) for child in children]
        best = max(choices, key=lambda choice: choice[0])
        if not branch.parent and not best[0]:
            room.is_useful = False  # the one that does not fit is to have room kept for it, in fair order
        return best

    def _few(self, among: Sequence[object]) -> int:
        return max(1, ceil(round(len(among) * (1 - self._fairness), 9)))

    def _overdue(
        self, leaves: dict[str, _Branch], projects: Mapping[str, plugins.Project], site: Site
    ) -> list[tuple[_Branch, Lease]]:
        """Each project's oldest lease, if its share of the site has had time to earn it `patience` times over.

        They come last first. A project that has never had anything does not wait behind them.
        """
        tree = Projects(Project(name, each.weight, each.parent) for name, each in projects.items())
        shares, known, overdue = tree.shares(leaves), self.state, []
        self.state = {}
        for name, leaf in leaves.items():
            lease = leaf.leases[0]
            since = known[name][1] if known.get(name, [0])[0] == lease.id else site.now
            self.state[name] = [lease.id, since]
            if (site.now - since) * shares[name] > self._patience * _site_seconds(lease, site):
                overdue.append((1, lease.id, leaf))
            elif not projects[name].use:
                overdue.append((0, lease.id, leaf))
        if not any(tier for tier, _, _ in overdue):
            return []
        return [(leaf, leaf.leases[0]) for _, _, leaf in sorted(overdue, key=lambda each: each[:2], reverse=True)]


class Fair(Drf):
    """By use over time, in place of what is held now."""

    def _had(self, held: Mapping[str, float], use: float, site: Site) -> Mapping[str, float]:
        return {"use": use}


class Packing(Drf):
    def __init__(self, fairness: float = 0, patience: float = 4, depth: int = 32) -> None:
        super().__init__(fairness, patience, depth)


def _turn(branch: _Branch) -> tuple[Standing, int]:
    return branch.standing, branch.oldest()


def _site_seconds(lease: Lease, site: Site) -> float:
    return lease.work_left * max(amount / site.capacity[name] for name, amount in lease.resources.items())
