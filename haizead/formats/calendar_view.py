"""What is on which hosts when, as the calendar shows it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from heapq import heapify, heappop

from haizead.formats import values
from haizead.formats.bars import Bar, Layout, Stacks, Stay, bars_needed
from haizead.formats.free_cores import FreeCores
from haizead.formats.lease_view import LeaseViewer, View
from haizead.model import hostset
from haizead.model.booking import FOREVER
from haizead.model.hostset import HostSet
from haizead.model.lease import Lease
from haizead.model.outage import Outage
from haizead.model.resources import in_user_units
from haizead.model.site import Site

MOST_LEASES = 5000
MOST_STEPS = 50_000  # in their timelines
MOST_EXTRA_BARS = 30_000  # after each stay's first; for more, hosts are stacked in bands


def layout_of(site: Site) -> Layout:
    name_at = site.names.names.__getitem__
    return Layout((map(name_at, hostset.positions(kind.hosts)), in_user_units(kind.resources)) for kind in site.classes)


class CalendarView:
    """It is empty until all the steps of `draw` have been taken."""

    def __init__(self, site: Site, layout: Layout, start: int, end: int) -> None:
        self._names, self._layout, self._start, self._end = site.names, layout, start, end
        self.hosts = layout.hosts
        self.leases: list[View] = []
        self.bars: list[Bar] = []
        self.free: list[tuple[int, float]] = []
        self.band = 1
        self.is_cut = False

    def draw(self, leases: Iterable[Lease], outages: Iterable[Outage]) -> Iterator[None]:
        """Yields after each short step. Leases may change in between: each is shown as it was at one moment."""
        stays, free = list[Stay](), FreeCores(self._layout.total("cpu"), self._start, self._end)
        yield from self._draw_outages(outages, free)
        yield from self._view_leases(leases, stays)
        for stay in stays:
            free.hold(stay)
            yield
        for level in free.levels():
            self.free.append(level)
            yield
        yield from self._draw_stays(stays)

    def _draw_outages(self, outages: Iterable[Outage], free: FreeCores) -> Iterator[None]:
        periods: defaultdict[tuple[int, int], HostSet] = defaultdict(HostSet)
        for hosts, start, end in outages:
            if hosts and (start := max(start, self._start)) < (end := min(end, self._end)):
                periods[start, end] |= hosts
            yield
        for period, hosts in periods.items():
            for first, stop, cores in self._layout.rows_of(self._names.format(hosts)):
                self.bars.append(Bar(0, "out", *period, first, stop))
                free.close(self.bars[-1], cores)
                yield

    def _view_leases(self, leases: Iterable[Lease], stays: list[Stay]) -> Iterator[None]:
        """The earliest first, and each once."""
        start, end, steps = self._start, self._end, 0
        found: dict[int, tuple[int, int, Lease]] = {}
        for lease in leases:
            if (moment := _first_moment(lease, start, end)) < end:
                found[lease.id] = moment, lease.id, lease
            yield
        heapify(unseen := list(found.values()))
        viewer = LeaseViewer(self._names, lru_cache(maxsize=4096)(values.iso_time))
        while unseen and len(self.leases) < MOST_LEASES and steps < MOST_STEPS:
            self.leases.append(view := viewer.view(heappop(unseen)[2]))
            steps += len(view["reservations"])
            for stay in self._layout.stays_of(view, _seconds):
                if stay.start < end and stay.end > start:
                    stays.append(stay)
            yield
        self.is_cut = bool(unseen)

    def _draw_stays(self, stays: list[Stay]) -> Iterator[None]:
        while self.band < len(self.hosts):
            extra = 0
            for stay in stays:
                extra += bars_needed(stay, self.band) - 1
                yield
            if extra <= MOST_EXTRA_BARS:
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
