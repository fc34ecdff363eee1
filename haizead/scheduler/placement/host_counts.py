"""Counts the hosts by why they cannot have a VM."""

from collections.abc import Iterable, Iterator

from haizead.model import hostset
from haizead.model.hostset import HostSet
from haizead.model.rules import GroupRules
from haizead.model.site import Demand, Site
from haizead.slots.load import Load, arrays_of

MOST_VALUES_SHOWN = 3

Cause = tuple[HostSet, str, str]  # with what is said of one such host, and of several


def hosts_by_cause(site: Site, demand: Demand, group: int, load: Load, out_of_use: Iterable[Cause] = ()) -> str:
    """A sentence with a space before it, or nothing. A host counts for the first cause that it has."""
    left, parts = site.hosts, []
    for hosts, of_one, of_several in _causes(site, demand, group, load, out_of_use):
        if count := hostset.size(hosts & left):
            parts.append(f"{count:,} {of_one if count == 1 else of_several}")
        left &= ~hosts
    return f" Of {hostset.size(site.hosts):,} hosts, {', '.join(parts)}." if parts else ""


def being(hosts: HostSet, what: str) -> Cause:
    return hosts, f"is {what}", f"are {what}"


def _causes(site: Site, demand: Demand, group: int, load: Load, out_of_use: Iterable[Cause]) -> Iterator[Cause]:
    rules = demand.rules[group] if demand.rules else None
    if rules:
        yield from _causes_in_rules(site, rules)
    yield from out_of_use
    yield being(load.full, "taken")
    if not demand.whole_hosts:
        arrays = arrays_of(site)
        for (name, amount), free in zip(site.packing.unpack(demand.shapes[group]), load.amounts(), strict=True):
            yield arrays.host_set(free < amount), f"lacks {name}", f"lack {name}"
    if demand.whole_hosts or (rules and rules.is_exclusive):
        yield load.busy(), "has other leases", "have other leases"


def _causes_in_rules(site: Site, rules: GroupRules) -> Iterator[Cause]:
    for label, values in rules.where:
        shown = " or ".join(values[:MOST_VALUES_SHOWN])
        if len(values) > MOST_VALUES_SHOWN:
            shown += " or the like"
        yield being(~site.labels.hosts_with(label, values), f"not {label}: {shown[:200]}")
    for tie in rules.ties:
        yield ~site.labels.hosts_with(tie.label), f"has no label {tie.label}", f"have no label {tie.label}"
