"""Where a lease's VMs may go: as a user asks for it, and in the terms of one site."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from haizead.model import hostset
from haizead.model.hostset import HostSet
from haizead.model.labels import HOST, Labels

Where: TypeAlias = tuple[tuple[str, tuple[str, ...]], ...]  # labels, each with the values that will do


class Rules(NamedTuple):
    """Of a lease, or of one of its groups."""

    where: Where = ()
    spread: str | None = None
    together: str | None = None
    exclusive: bool | None = None


class Tie(NamedTuple):
    """The VMs of these groups all differ in a label or, unless it `spreads`, all agree in it."""

    label: str
    spreads: bool
    groups: tuple[int, ...]

    def __str__(self) -> str:
        return f"{'spread' if self.spreads else 'together'}: {self.label}"


class GroupRules(NamedTuple):
    """The lease's and the group's own."""

    where: Where
    eligible: HostSet
    is_exclusive: bool
    ties: tuple[Tie, ...]

    @property
    def spreads(self) -> list[str]:
        return [tie.label for tie in self.ties if tie.spreads]

    @property
    def togethers(self) -> tuple[str, ...]:
        return tuple(tie.label for tie in self.ties if not tie.spreads)


def group_rules(labels: Labels, lease: Rules, groups: Sequence[Rules]) -> tuple[GroupRules, ...]:
    found = []
    for number, own in enumerate(groups):
        ties = tuple(dict.fromkeys((*_ties(lease, range(len(groups))), *_ties(own, [number]))))
        where, eligible = tuple(dict.fromkeys(lease.where + own.where)), labels.hosts
        for label, values in where:
            eligible &= labels.hosts_with(label, values)
        for tie in ties:
            eligible &= labels.hosts_with(tie.label)
        found.append(GroupRules(where, eligible, bool(lease.exclusive or own.exclusive), ties))
    return tuple(found)


def change_nothing_for_whole_hosts(labels: Labels, rules: Iterable[GroupRules]) -> bool:
    """VMs that fill their hosts are spread over them and have them to themselves anyway."""
    return all(
        each.eligible == labels.hosts
        and all(tie.spreads and tie.label == HOST for tie in each.ties)
        and not any(labels.unknown_value(*condition) for condition in each.where)
        for each in rules
    )


def are_kept(labels: Labels, rules: Sequence[GroupRules], shares: Iterable[tuple[int, HostSet, int, HostSet]]) -> bool:
    """By a placement, whatever else is on its hosts."""
    seen: dict[Tie, list[int]] = {}
    for group, hosts, vms, _ in shares:
        if hosts & ~rules[group].eligible:
            return False
        for tie in rules[group].ties:
            numbers = labels.value_numbers(tie.label)
            seen.setdefault(tie, []).extend([numbers[host] for host in hostset.positions(hosts)] * min(vms, 2))
    return all(len(set(values)) == (len(values) if tie.spreads else 1) for tie, values in seen.items())


def _ties(rules: Rules, groups: Iterable[int]) -> list[Tie]:
    asked = (rules.spread, True), (rules.together, False)
    return [Tie(label, spreads, tuple(groups)) for label, spreads in asked if label]
