"""What is on which hosts when, as the calendar shows it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from heapq import heapify, heappop
from itertools import chain, pairwise
from operator import itemgetter

from msgspec import to_builtins

from haizead.contract.replies import RecordedLease, View
from haizead.contract.viewer import LeaseViewer
from haizead.features.calendar.room import Level, Room
from haizead.formats import values
from haizead.formats.bars import ON_THE_WAY, Bar, Layout, Stacks, Stay, bars_needed
from haizead.model import hostset
from haizead.model.booking import FOREVER
from haizead.model.hostnames import HostNames
from haizead.model.hostset import HostSet
from haizead.model.lease import Lease
from haizead.model.outage import Outage
from haizead.model.resources import in_user_units
from haizead.model.run import Run
from haizead.model.site import Site

MOST_LEASES = 5000
MOST_STEPS = 50_000  # in their timelines
MOST_EXTRA_BARS = 30_000  # after each stay's first; for more, hosts are stacked in bands


class _HostLists(HostNames):
    """Remembers what each list that it writes stands for, which is much quicker than parsing it."""

    def __init__(self, names: HostNames) -> None:
        super().__init__()
        self._site_names = names
        self._written: dict[str, HostSet] = {}

    def format(self, hosts: HostSet) -> str:
        self._written[host_list := self._site_names.format(hosts)] = hosts
        return host_list

    def expand(self, host_list: str) -> Iterator[str]:
        return self.names_in(self._written[host_list])

    def names_in(self, hosts: HostSet) -> Iterator[str]:
        return chain.from_iterable(self._site_names.names[first:stop] for first, stop in hostset.spans(hosts))


class CalendarView:
    """It is empty until all the steps of `draw` have been taken."""

    def __init__(self, site: Site) -> None:
        """Sorts the site's hosts, and may be called on any thread."""
        self._names = names = _HostLists(site.names)
        classes = ((names.names_in(kind.hosts), in_user_units(kind.resources)) for kind in site.classes)
        self._layout = Layout(classes, names.expand)
        self.hosts = self._layout.hosts
        self._site = site
        self.leases: list[RecordedLease] = []
        self.bars: list[Bar] = []
        self.outages: list[View] = []
        self.room: dict[str, list[Level]] = {}
        self.free: list[tuple[int, float]] = []
        self.band = 1
        self.cut_at: int | None = None  # the leases that begin then or later are not all drawn

    def draw(
        self,
        leases: Iterable[Lease],
        outages: Sequence[tuple[Outage, str]],
        period: tuple[int, int],
        gives_way_at: Callable[[Lease, Run], int],
    ) -> Iterator[None]:
        """Yields after each short step. Leases may change in between: each is shown as it was at one moment."""
        stays, room, found = list[Stay](), Room(self._site, *period), dict[int, tuple[int, int, Lease]]()
        yield from room.close(outage for outage, _ in outages)
        yield from self._draw_outages(outages, *period)
        for lease in leases:
            if (moment := _first_moment(lease, *period)) < period[1]:
                found[lease.id] = moment, lease.id, lease
            yield
        for _, _, lease in found.values():
            for run in (*lease.runs, *lease.later_runs):
                yield from room.hold(lease, run, gives_way_at(lease, run))
        for resource in room.resources:
            self.room[resource] = levels = list[Level]()
            for level in room.levels(resource):
                if not levels or levels[-1][1:] != level[1:]:
                    levels.append(level)
                yield
        yield from self._view_leases(list(found.values()), stays, *period)
        yield from self._list_free_cores(stays, *period)
        yield from self._draw_stays(stays)

    def _draw_outages(self, outages: Iterable[tuple[Outage, str]], start: int, end: int) -> Iterator[None]:
        periods: defaultdict[tuple[int, int], HostSet] = defaultdict(HostSet)
        for outage, reason in outages:
            if outage.hosts and (first := max(outage.start, start)) < (last := min(outage.end, end)):
                periods[first, last] |= outage.hosts
                hosts = self._names.format(outage.hosts)
                view = {"hosts": hosts, "rows": self._layout.spans_of(hosts), "reason": reason}
                self.outages.append(view | values.iso_period(outage.start, outage.end))
            yield
        for period, out in periods.items():
            for rows in self._layout.spans_of(self._names.format(out)):
                self.bars.append(Bar(0, "out", *period, *rows))
                yield

    def _view_leases(
        self, unseen: list[tuple[int, int, Lease]], stays: list[Stay], start: int, end: int
    ) -> Iterator[None]:
        """The earliest first."""
        steps = 0
        heapify(unseen)
        viewer = LeaseViewer(self._names, lru_cache(maxsize=4096)(values.iso_time))
        while unseen and len(self.leases) < MOST_LEASES and steps < MOST_STEPS:
            self.leases.append(view := viewer.view(heappop(unseen)[2]))
            steps += len(view.reservations)
            for stay in self._layout.stays_of(to_builtins(view), _seconds):
                if stay.start < end and stay.end > start:
                    stays.append(stay)
            yield
        self.cut_at = max(start, unseen[0][0]) if unseen else None

    def _list_free_cores(self, stays: list[Stay], start: int, end: int) -> Iterator[None]:
        """With an entry wherever a step or an outage begins or ends, also if the number stays the same."""
        levels, times = self.room["cpu"], set[int]()
        for _, what, first, last in (*(bar[:4] for bar in self.bars), *(stay[:4] for stay in stays)):
            if what not in ON_THE_WAY:
                times.update((first, last))
            yield
        times.update(level[0] for before, level in pairwise(levels) if level[1] != before[1])
        for time in sorted({start, *(time for time in times if start < time < end)}):
            self.free.append((time, round(levels[bisect_right(levels, time, key=itemgetter(0)) - 1][1], 1)))
            yield

    def _draw_stays(self, stays: list[Stay]) -> Iterator[None]:
        while self.band < len(self.hosts):
            extra = 0
            for stay in stays:
                extra += bars_needed(stay, self.band) - 1
                yield
            # Once bars cannot name their hosts, fewer of them show as much.
            if extra <= (MOST_EXTRA_BARS if self.band == 1 else MOST_EXTRA_BARS // 3):
                break
            self.band *= 2
        stacks = Stacks(len(self.hosts), self.band)
        for stay in stays:
            stacks.add(stay)
            yield
        for bar in stacks.bars():
            self.bars.append(bar)
            yield


def _seconds(iso: str) -> int:
    return int(datetime.fromisoformat(iso).timestamp())


def _first_moment(lease: Lease, start: int, end: int) -> int:
    """At which it has something to show in the period."""
    spans = (
        (min([run.booking.start, *(step.start for step in run.steps)]), max(run.booking.end, run.vacated or 0))
        for run in (*lease.runs, *lease.later_runs)
    )
    return min((first for first, last in spans if first < end and last > start), default=FOREVER)
