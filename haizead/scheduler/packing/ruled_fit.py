"""Places VMs that have rules, group by group, and goes back on a choice that leaves a later group no room."""

from collections.abc import Iterator, Mapping

import numpy as np

from haizead.model import hostset
from haizead.model.booking import Placement, Share, hosts_of
from haizead.model.labels import HOST
from haizead.model.rules import Tie
from haizead.model.site import Demand
from haizead.scheduler.packing import remote_reads
from haizead.scheduler.packing.remote_reads import Ranking
from haizead.scheduler.packing.small_search import search_small
from haizead.slots.host_arrays import Flags, Numbers
from haizead.slots.load import Load, arrays_of

TRIES_PER_GROUP, SPARE_TRIES = 4, 4  # at placing one
TIGHTEST_REGIONS, ROOMIEST_REGIONS = 3, 4  # that are tried


def place_by_rules(demand: Demand, load: Load, rank: Ranking) -> Placement:
    """It is exact for one group with at most one label to spread over. Several groups are bin packing."""
    search = _Search(demand, load, rank)
    if not search.has_hope:
        return ()
    is_exact = len(demand.groups) == 1 and len(demand.rules[0].spreads) < 2
    placement = search.extend(0, load, search.allowed)
    return placement if placement or is_exact or demand.readings else search_small(demand, load)


class _Search:
    def __init__(self, demand: Demand, load: Load, rank: Ranking) -> None:
        self._demand, self._rank, self._arrays = demand, rank, arrays_of(load.site)
        self._tries_left = TRIES_PER_GROUP * len(demand.groups) + SPARE_TRIES
        self._rooms = [load.room_of(demand, group) for group in range(len(demand.groups))]
        self.allowed: dict[Tie, Flags] = {}  # the hosts that each tie leaves for the groups still to come
        self.has_hope, slack = True, list[float]()
        for room, rules, (vms, _) in zip(self._rooms, demand.rules, demand.groups, strict=True):
            totals = self._arrays.room_by_region(room, rules)
            if totals.max() < vms:
                self.has_hope = False
                return
            slack.append(np.count_nonzero(room) / vms)
            for tie in (tie for tie in rules.ties if not tie.spreads):
                roomy = (room > 0) & (totals >= vms).take(self._arrays.value_numbers(*rules.togethers), mode="clip")
                self.allowed[tie] = self.allowed.get(tie, True) & self._alike(tie, roomy.nonzero()[0])
        for tie in (tie for tie in self.allowed if len(tie.groups) > 1):
            self.allowed[tie] &= self._have_enough(tie, load)
        self._order = sorted(range(len(slack)), key=slack.__getitem__)

    def extend(self, done: int, load: Load, allowed: Mapping[Tie, Flags]) -> Placement:
        """Places the groups from that one on."""
        group = self._order[done]
        ties, room = self._demand.rules[group].ties, self._rooms[group]
        if done:
            room = np.minimum(room, load.room(self._demand.shapes[group], self._demand.groups[group].vms))
        for tie in ties:
            room = room * allowed.get(tie, True)
        for hosts in self._choices(group, load, room):
            if not self._tries_left:
                break
            self._tries_left -= 1
            if not (shares := self._fill(group, after := load.without(), hosts, room)):
                continue
            if done + 1 == len(self._order):
                return shares
            used = self._arrays.positions(hosts_of(shares))
            left = {tie: allowed.get(tie, True) & (self._alike(tie, used) ^ tie.spreads) for tie in ties}
            if rest := self.extend(done + 1, after, {**allowed, **left}):
                return shares + rest
        return ()

    def _choices(self, group: int, load: Load, room: Numbers) -> Iterator[Numbers]:
        """The hosts of each region that has room, best first. So is the region that has the best host."""
        demand, rules = self._demand, self._demand.rules[group]
        regions = self._arrays.value_numbers(*rules.togethers)
        totals = self._arrays.room_by_region(room, rules)
        if not (room := room * (totals >= demand.groups[group].vms).take(regions, mode="clip")).any():
            return
        ranked = self._rank(load, demand.shapes[group], room)
        to_try = self._regions_to_try(regions[ranked]) if rules.togethers else [0]
        for region in to_try:
            hosts = ranked[regions[ranked] == region]
            yield self._one_of_each(hosts, rules.spreads)
            if demand.readings:
                yield self._one_of_each(remote_reads.local_ones_first(demand, load, group, hosts), rules.spreads)

    def _regions_to_try(self, ranked: Numbers) -> Iterator[int]:
        """The groups that follow may need more of a region than a tight one has."""
        yield int(ranked[0])
        regions, firsts, sizes = np.unique(ranked, return_index=True, return_counts=True)
        tightest, roomiest = regions[firsts.argsort()], regions[(-sizes).argsort(kind="stable")]
        yield from [*dict.fromkeys(tightest[:TIGHTEST_REGIONS].tolist() + roomiest[:ROOMIEST_REGIONS].tolist())][1:]

    def _have_enough(self, tie: Tie, load: Load) -> Flags:
        """The hosts whose value of the label has, in all, what the tied groups need together."""
        demand, values = self._demand, self._arrays.value_numbers(tie.label)
        is_open = np.logical_or.reduce([self._rooms[group] > 0 for group in tie.groups])
        needs = self._arrays.column(sum(demand.groups[group].vms * demand.shapes[group] for group in tie.groups))
        totals = np.array([np.bincount(values, free * is_open) for free in load.amounts()])
        enough: Flags = np.logical_and.reduce(totals >= needs)[values]
        return enough

    def _one_of_each(self, hosts: Numbers, labels: list[str]) -> Numbers:
        for label in (label for label in labels if label != HOST):
            hosts = hosts[np.sort(np.unique(self._arrays.value_numbers(label)[hosts], return_index=True)[1])]
        return hosts

    def _fill(self, group: int, load: Load, hosts: Numbers, room: Numbers) -> Placement:
        """Gives the load new amounts, without what it places."""
        demand, left = self._demand, self._demand.groups[group].vms
        if demand.readings:
            load.free = load.amounts().copy()
            return tuple(remote_reads.fill(demand, load, group, hosts.tolist(), int(room.max())))
        by_count: dict[int, list[int]] = {}
        for host, most in zip(hosts[:left].tolist(), room[hosts[:left]].tolist(), strict=True):
            by_count.setdefault(min(most, left), []).append(host)
            if (left := left - most) <= 0:
                break
        if len(demand.groups) > 1:
            load.free = free = load.amounts().copy()
            for count, members in by_count.items():
                free[:, members] -= count * self._arrays.column(demand.shapes[group])
        return () if left > 0 else tuple(Share(group, hostset.of(members), vms) for vms, members in by_count.items())

    def _alike(self, tie: Tie, hosts: Numbers) -> Flags:
        """All that have the value of any of these."""
        numbers, is_used = self._arrays.value_numbers(tie.label), np.zeros(self._arrays.width + 1, np.bool_)
        is_used[numbers[hosts]] = True
        return is_used[numbers]
