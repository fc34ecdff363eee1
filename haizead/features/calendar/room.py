"""How much of each resource is left over time, and how much a reservation could have if others gave way."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from operator import or_

from haizead.model import hostset
from haizead.model.booking import FOREVER
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.lease import Lease
from haizead.model.outage import Outage
from haizead.model.resources import BANDWIDTHS, CORE
from haizead.model.run import Run
from haizead.model.site import Site
from haizead.slots.needs import exclusive_hosts

# What is free; with what preemption would free; and with what deadline leases have, which may or may not move.
FREE, BY_PREEMPTION, AT_MOST = LEVELS = range(3)

Level = tuple[int, float, float, float]  # from that time on
Amounts = Mapping[str, int]


class Room:
    """Amounts are summed over the site, so VMs that they would hold may still not fit on any one host."""

    def __init__(self, site: Site, start: int, end: int) -> None:
        self._start, self._end = start, end
        self._classes = [(kind.hosts, _without_bandwidth(kind.resources)) for kind in site.classes]
        self._changes: defaultdict[int, Counter[tuple[str, int]]] = defaultdict(Counter)
        self._out_from, self._out = [start], [NO_HOSTS]  # the hosts that are out of use, from each of those times on
        self._ever_out = NO_HOSTS
        self.resources = [*dict.fromkeys(name for _, amounts in self._classes for name in amounts)]
        for hosts, amounts in self._classes:
            self._take(start, end, amounts, -hostset.size(hosts), LEVELS)

    def close(self, outages: Iterable[Outage]) -> Iterator[None]:
        """Comes before any `hold`. Outages may overlap."""
        within = [each for each in outages if each.hosts and each.start < self._end and each.end > self._start]
        edges = {time for each in within for time in each[1:] if self._start < time < self._end}
        self._out_from, self._out = sorted({self._start, *edges}), []
        for first, last in zip(self._out_from, [*self._out_from[1:], self._end], strict=True):
            self._out.append(out := reduce(or_, (each.hosts for each in within if each.start <= first < each.end), 0))
            self._ever_out |= out
            for hosts, amounts in self._classes:
                self._take(first, last, amounts, hostset.size(hosts & out), LEVELS)
            yield

    def hold(self, lease: Lease, run: Run, gives_way_at: int = FOREVER) -> Iterator[None]:
        first, last = _period_of(run)
        first, last = max(first, self._start), min(last, self._end)
        if first >= last:
            return
        turn = max(first, min(last, gives_way_at))
        afterwards = LEVELS[: AT_MOST if lease.request.kind == "deadline" else BY_PREEMPTION]
        for hosts, amounts in self._shares(run):
            for start, end, levels in (first, turn, LEVELS), (turn, last, afterwards):
                for since, until, count in self._in_use(hosts, start, end):
                    self._take(since, until, amounts, count, levels)
            yield

    def levels(self, resource: str) -> Iterator[Level]:
        unit, amounts = CORE if resource == "cpu" else 1, [0] * len(LEVELS)
        for time in sorted(self._changes.keys() - {self._end}):
            amounts = [amounts[level] + self._changes[time][resource, level] for level in LEVELS]
            free, by_preemption, at_most = (max(0, amount) / unit for amount in amounts)
            yield time, free, by_preemption, at_most

    def _shares(self, run: Run) -> list[tuple[HostSet, Amounts]]:
        """Hosts, with what the run takes of each: all that it has, if no other VM could come there."""
        demand, placement = run.booking.demand, run.booking.placement
        alone = exclusive_hosts(demand, placement)
        shares = [(hosts & alone, capacity) for hosts, capacity in self._classes]
        for group, hosts, vms, _ in placement:
            taken = {name: vms * amount for name, amount in _without_bandwidth(demand.groups[group].resources).items()}
            for like, capacity in self._classes:
                is_full = any(taken[name] >= capacity[name] for name in ("cpu", "memory"))
                shares.append((hosts & like & ~alone, capacity if is_full else taken))
        return [share for share in shares if share[0]]

    def _in_use(self, hosts: HostSet, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        """How many of them, over time. A lease may stay on a drained host, which must not be taken twice."""
        place = bisect_right(self._out_from, start)
        while start < end:
            has_more = hosts & self._ever_out and place < len(self._out_from)
            until = min(end, self._out_from[place]) if has_more else end
            yield start, until, hostset.size(hosts & ~self._out[place - 1])
            start, place = until, place + 1

    def _take(self, start: int, end: int, amounts: Amounts, times: int, levels: range) -> None:
        before, after = self._changes[start], self._changes[end]
        if not times:
            return
        for name, amount in amounts.items():
            for level in levels:
                before[name, level] -= times * amount
                after[name, level] += times * amount


def _without_bandwidth(resources: Iterable[tuple[str, int]]) -> dict[str, int]:
    return {name: amount for name, amount in resources if name not in BANDWIDTHS}


def _period_of(run: Run) -> tuple[int, int]:
    """As it was, or else as it is planned."""
    if run.occupied is None:
        return (0, 0) if run.phase in ("stopping", "over") else (run.booking.start, run.booking.end)
    return run.occupied, run.booking.end if run.vacated is None else run.vacated
