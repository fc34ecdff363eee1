"""Lays leases out as the bars of a chart of hosts over time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from heapq import heappop, heappush
from operator import itemgetter
from typing import NamedTuple

from haizead.formats.lease_view import View
from haizead.model import hostnames

ON_THE_WAY = ("transfer", "migrate")
STRIP = 0.3  # of a host's row, for what is on its way there
MOST_STRIPS = 16  # for a range of hosts
_UNITS = 10_000  # of a shared host's CPU


class Bar(NamedTuple):
    """Host n has the heights from n to n + 1, which the VMs on it divide by their CPU."""

    lease: int
    what: str  # the lease's kind for its work, "lost", or the type of any other step
    start: int
    end: int
    top: float
    bottom: float


class Layout:
    """Takes leases whose times are numbers."""

    def __init__(self, host_groups: Iterable[tuple[Iterable[str], Mapping[str, float]]]) -> None:
        self._sizes = {name: size for names, size in host_groups for name in names}
        self.hosts = sorted(self._sizes, key=hostnames.natural_order)
        self._rows = {name: row for row, name in enumerate(self.hosts)}
        self.spans_of = lru_cache(maxsize=2**16)(self._spans_of)
        self._bars: list[Bar] = []
        self._parts: defaultdict[int, list[tuple[Bar, int]]] = defaultdict(list)  # of shared hosts, with their units

    def total(self, resource: str) -> float:
        return sum(size.get(resource, 0) for size in self._sizes.values())

    def cores_in(self, bar: Bar) -> float:
        return (bar.bottom - bar.top) * self._sizes[self.hosts[int(bar.top)]]["cpu"]

    def add(self, lease: View) -> None:
        shapes = [group["resources"] for group in lease.get("groups", [lease])]
        steps = lease["reservations"]
        for place, step in enumerate(steps):
            if step["end"] <= step["start"]:
                continue
            what = step["type"] if step["type"] != "vm" else "lost" if step.get("lost") else lease["kind"]
            bar = Bar(lease["id"], what, step["start"], step["end"], 0, 0)
            # While VMs take turns to suspend or resume, all of them hold their room.
            near = steps[place::-1] if what in ("suspend", "shutdown") else steps[place:]
            run = step if what in ON_THE_WAY else next((each for each in near if each["type"] == "vm"), step)
            for shape, hosts in zip(shapes, run.get("group_hosts", [run["hosts"]]), strict=False):
                for host_list, vms in hosts.items():
                    self._add(bar, host_list, vms * shape["cpu"], vms * shape["memory"])

    def bars(self) -> list[Bar]:
        """In the order of drawing."""
        shared = (bar for row, parts in self._parts.items() for bar in _stacked(row, parts))
        return sorted([*self._bars, *shared], key=lambda bar: bar.what in ON_THE_WAY)

    def _add(self, bar: Bar, host_list: str, cpu: float, memory: float) -> None:
        for first, stop in self.spans_of(host_list):
            size = self._sizes[self.hosts[first]]
            if bar.what in ON_THE_WAY:
                rows = range(first, stop, max(1, (stop - first) // MOST_STRIPS))
                self._bars += (Bar(*bar[:4], row, min(stop, row + STRIP * rows.step)) for row in rows)
            elif cpu >= size["cpu"] or memory >= size["memory"]:
                self._bars.append(Bar(*bar[:4], first, stop))
            else:
                for row in range(first, stop):
                    self._parts[row].append((bar, max(1, int(_UNITS * cpu / size["cpu"]))))

    def _spans_of(self, host_list: str) -> list[tuple[int, int]]:
        """Half-open ranges of rows, each of like hosts. A host that has left the site is left out."""
        spans: list[tuple[int, int]] = []
        for row in sorted(self._rows[name] for name in hostnames.expand(host_list) if name in self._rows):
            if spans and spans[-1][1] == row and self._sizes[self.hosts[row]] is self._sizes[self.hosts[row - 1]]:
                spans[-1] = spans[-1][0], row + 1
            else:
                spans.append((row, row + 1))
        return spans


def _stacked(row: int, parts: list[tuple[Bar, int]]) -> Iterator[Bar]:
    """Gives each the lowest free units, in several pieces if need be."""
    free, taken = [(0, _UNITS)], list[tuple[int, int, int]]()
    for bar, units in sorted(parts, key=lambda part: part[0].start):
        while taken and taken[0][0] <= bar.start:
            free.append(heappop(taken)[1:])
        free, left = _merged(free), units
        while left and free:
            low, high = free.pop(0)
            if high - low > left:
                free.insert(0, (low + left, high))
                high = low + left
            left -= high - low
            heappush(taken, (bar.end, low, high))
            yield Bar(*bar[:4], round(row + low / _UNITS, 4), round(row + high / _UNITS, 4))


def _merged(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges, key=itemgetter(0)):
        merged.append((merged.pop()[0] if merged and merged[-1][1] == low else low, high))
    return merged
