"""Lays leases out as the bars of a chart of hosts over time."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from heapq import heappop, heappush
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple

from haizead.model import hostnames

ON_THE_WAY = ("transfer", "migrate")
STRIP = 0.3  # of a host's row, for what is on its way there
MOST_STRIPS = 16  # for a range of hosts
_UNITS = 10_000  # of a shared host's CPU

Span = tuple[int, int]  # half-open


class Bar(NamedTuple):
    """Host n has the heights from n to n + 1, which the VMs on it divide by their CPU."""

    lease: int
    what: str  # the lease's kind for its work, "lost", or the type of any other step
    start: int
    end: int
    top: float
    bottom: float


class Stay(NamedTuple):
    """A lease has the same share of each of some like hosts, for a time."""

    lease: int
    what: str
    start: int
    end: int
    rows: list[Span]  # in order
    hosts: int
    units: int  # of each host; all of them if it leaves no room for another VM


class Layout:
    """Gives each host a row."""

    def __init__(
        self,
        host_groups: Iterable[tuple[Iterable[str], Mapping[str, float]]],
        expand: Callable[[str], Iterable[str]] = hostnames.expand,
    ) -> None:
        self._expand = expand
        groups = list(host_groups)
        self._sizes = [size for _, size in groups]
        group_of = {name: group for group, (names, _) in enumerate(groups) for name in names}
        self.hosts = sorted(group_of, key=hostnames.natural_order)
        self._groups = [group_of[name] for name in self.hosts]
        self._rows = {name: row for row, name in enumerate(self.hosts)}
        self._rows_by_group = lru_cache(maxsize=4096)(self._find_rows)
        self._stays: list[Stay] = []

    def total(self, resource: str) -> float:
        return sum(self._sizes[group].get(resource, 0) for group in self._groups)

    def spans_of(self, host_list: str) -> list[Span]:
        return sorted(span for _, spans, _ in self._rows_by_group(host_list) for span in spans)

    def stays_of(self, lease: dict[str, Any], seconds: Callable[[Any], int] = int) -> Iterator[Stay]:
        """`seconds` reads the times of its steps."""
        shapes = [group["resources"] for group in lease.get("groups", [lease])]
        for what, start, end, step in _periods(lease, seconds):
            for shape, hosts in zip(shapes, step.get("group_hosts", [step["hosts"]]), strict=False):
                for host_list, vms in hosts.items():
                    for group, rows, count in self._rows_by_group(host_list):
                        size, cores = self._sizes[group], vms * shape["cpu"]
                        is_full = cores >= size["cpu"] or vms * shape["memory"] >= size["memory"]
                        units = _UNITS if is_full else max(1, int(_UNITS * cores / size["cpu"]))
                        yield Stay(lease["id"], what, start, end, rows, count, units)

    def add(self, lease: dict[str, Any]) -> None:
        self._stays += self.stays_of(lease)

    def bars(self) -> list[Bar]:
        """Of the leases that have been added, in the order of drawing."""
        stacks = Stacks(len(self.hosts))
        for stay in self._stays:
            stacks.add(stay)
        return list(stacks.bars())

    def _find_rows(self, host_list: str) -> list[tuple[int, list[Span], int]]:
        """Each group, with its rows and their number. A host that has left the site is left out."""
        found: defaultdict[int, list[Span]] = defaultdict(list)
        rows = sorted([row for row in map(self._rows.get, self._expand(host_list)) if row is not None])
        groups, first = self._groups, 0
        for stop, row in enumerate(rows, 1):
            if stop == len(rows) or rows[stop] != row + 1 or groups[row + 1] != groups[row]:
                found[groups[row]].append((rows[first], row + 1))
                first = stop
        return [(group, spans, sum(stop - first for first, stop in spans)) for group, spans in found.items()]


def _periods(lease: dict[str, Any], seconds: Callable[[Any], int]) -> list[tuple[str, int, int, dict[str, Any]]]:
    """What the lease does from when to when, and the step that has its hosts then.

    While VMs take turns to suspend or resume, all of them hold their room, so turns without a break are one period.
    """
    steps = lease["reservations"]
    earlier_work, later_work = list(accumulate(steps, _keep_work)), list(accumulate(reversed(steps), _keep_work))[::-1]
    periods: list[tuple[str, int, int, dict[str, Any]]] = []
    for step, earlier, later in zip(steps, earlier_work, later_work, strict=True):
        what, start, end = step["type"], seconds(step["start"]), seconds(step["end"])
        if end <= start:
            continue
        work = earlier if what in ("suspend", "shutdown") else later
        holder = step if what in ON_THE_WAY or work["type"] != "vm" else work
        if what == "vm":
            what = "lost" if step.get("lost") else lease["kind"]
        elif periods and (last := periods[-1])[0] == what and last[3] is holder and last[1] <= start <= last[2]:
            start, end = last[1], max(end, periods.pop()[2])
        periods.append((what, start, end, holder))
    return periods


def _keep_work(kept: dict[str, Any], step: dict[str, Any]) -> dict[str, Any]:
    return step if step["type"] == "vm" else kept


def bars_needed(stay: Stay, band: int) -> int:
    """About how many, with `band` hosts stacked as one."""
    spans, is_whole = len(stay.rows), stay.units == _UNITS and stay.what not in ON_THE_WAY
    if band == 1:
        return (
            spans if is_whole else stay.hosts if stay.what not in ON_THE_WAY else min(stay.hosts, spans * MOST_STRIPS)
        )
    reach = (stay.rows[-1][1] - 1) // band - stay.rows[0][0] // band + 1
    return min(reach, 3 * spans if is_whole else stay.hosts // band + spans)


class Stacks:
    """Divides each host's row among its VMs or, for fewer bars, the rows of each `band` hosts among all of theirs."""

    def __init__(self, hosts: int, band: int = 1) -> None:
        self._hosts, self._band = hosts, band
        self._whole: list[Bar] = []
        self._strips: list[Bar] = []
        self._parts: defaultdict[int, list[tuple[int, int, Stay]]] = defaultdict(list)  # by band: start, units

    def add(self, stay: Stay) -> None:
        band, look = self._band, stay[:4]
        if stay.what in ON_THE_WAY:
            for first, stop in _widened(stay.rows, band, self._hosts):
                rows = range(first, stop, max(band, (stop - first) // MOST_STRIPS))
                self._strips += (Bar(*look, row, min(stop, row + STRIP * rows.step)) for row in rows)
            return
        hosts_in: defaultdict[int, int] = defaultdict(int)
        for first, stop in stay.rows:
            while first < stop:
                place, offset = divmod(first, band)
                if stay.units == _UNITS and not offset and stop - first >= band:
                    self._whole.append(Bar(*look, first, reached := stop - stop % band))
                else:
                    reached = min(stop, first - offset + band)
                    hosts_in[place] += reached - first
                first = reached
        for place, hosts in hosts_in.items():
            self._parts[place].append((stay.start, hosts * stay.units, stay))

    def bars(self) -> Iterator[Bar]:
        """In the order of drawing."""
        yield from self._whole
        for place, parts in self._parts.items():
            first = place * self._band
            yield from _stacked(parts, first * _UNITS, min(self._hosts, first + self._band) * _UNITS)
        yield from self._strips


def _widened(spans: list[Span], band: int, hosts: int) -> list[Span]:
    """To whole bands."""
    widened: list[Span] = []
    for first, stop in spans:
        top = widened.pop()[0] if widened and first - first % band <= widened[-1][1] else first - first % band
        widened.append((top, min(hosts, stop + -stop % band)))
    return widened


def _stacked(parts: list[tuple[int, int, Stay]], top: int, bottom: int) -> Iterator[Bar]:
    """Gives each the first gap that holds it, or else pieces of the widest gaps."""
    gaps, taken = [(top, bottom)], list[tuple[int, int, int]]()
    for start, units, stay in sorted(parts, key=itemgetter(0)):
        while taken and taken[0][0] <= start:
            _reopen(gaps, *heappop(taken)[1:])
        while units and gaps:
            widths = [high - low for low, high in gaps]
            wanted = min(units, max(widths))
            place = next(place for place, width in enumerate(widths) if width >= wanted)
            low, high = gaps[place]
            if low + wanted < high:
                gaps[place] = low + wanted, high
            else:
                del gaps[place]
            units -= wanted
            heappush(taken, (stay.end, low, low + wanted))
            yield Bar(stay.lease, stay.what, start, stay.end, low / _UNITS, (low + wanted) / _UNITS)


def _reopen(gaps: list[Span], low: int, high: int) -> None:
    place = bisect_left(gaps, (low, high))
    if place < len(gaps) and gaps[place][0] == high:
        high = gaps.pop(place)[1]
    if place and gaps[place - 1][1] == low:
        gaps[place - 1] = gaps[place - 1][0], high
    else:
        gaps.insert(place, (low, high))
