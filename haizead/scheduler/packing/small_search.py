"""Tries every way to place a few VMs with rules on a few hosts, within a fixed number of steps."""

from operator import ge, sub

from haizead.model.booking import Placement, Share, moved
from haizead.model.rules import Tie
from haizead.model.site import Demand
from haizead.slots.load import Load, arrays_of

MOST_VMS, MOST_HOSTS, MOST_STEPS = 12, 16, 400


def search_small(demand: Demand, load: Load) -> Placement:
    if demand.vms > MOST_VMS:
        return ()
    arrays, groups = arrays_of(load.site), range(len(demand.groups))
    choices = [load.room_of(demand, group).nonzero()[0].tolist() for group in groups]
    if len(hosts := set[int]().union(*choices)) > MOST_HOSTS:
        return ()
    free = {host: tuple(load.amounts()[:, host].tolist()) for host in hosts}
    needs = [tuple(arrays.column(shape)[:, 0].tolist()) for shape in demand.shapes]
    vms = [
        group for group in sorted(groups, key=lambda each: len(choices[each])) for _ in range(demand.groups[group].vms)
    ]
    value_of, steps = load.site.labels.value_numbers, iter(range(MOST_STEPS))

    def extend(placed: list[int], seen: dict[Tie, frozenset[int]]) -> list[int]:
        if len(placed) == len(vms):
            return placed
        group = vms[len(placed)]
        ties, first = demand.rules[group].ties, placed[-1] if placed and vms[len(placed) - 1] == group else 0
        for host in (host for host in choices[group] if host >= first and all(map(ge, free[host], needs[group]))):
            if any(tie in seen and (value_of(tie.label)[host] in seen[tie]) == tie.spreads for tie in ties):
                continue
            if next(steps, None) is None:
                break
            before, free[host] = free[host], tuple(map(sub, free[host], needs[group]))
            more = {tie: seen.get(tie, frozenset()) | {value_of(tie.label)[host]} for tie in ties}
            if whole := extend([*placed, host], seen | more):
                return whole
            free[host] = before
        return []

    return moved((), (), tuple(Share(group, 1 << host, 1) for group, host in zip(vms, extend([], {}), strict=False)))
