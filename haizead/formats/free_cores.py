"""How many of a site's cores are neither booked nor out of use, over time."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from operator import attrgetter

from haizead.formats.bars import ON_THE_WAY, Bar, Stay

_BOTTOM = attrgetter("bottom")


class FreeCores:
    def __init__(self, cores: float, start: int, end: int) -> None:
        self._start, self._end = start, end
        self._changes: defaultdict[int, float] = defaultdict(float, {start: cores})
        self._outs: list[Bar] = []  # in order of their rows

    def close(self, out: Bar, cores_each: float) -> None:
        """Comes before any `hold`, and at most once for a host."""
        self._outs.insert(bisect_right(self._outs, out.top, key=_BOTTOM), out)
        self._take(out.start, out.end, (out.bottom - out.top) * cores_each)

    def hold(self, stay: Stay) -> None:
        if stay.what in ON_THE_WAY:
            return
        self._take(stay.start, stay.end, stay.hosts * stay.cores)
        # A lease may stay on a host that is drained, whose cores must not be taken twice.
        outs = self._outs
        for first, stop in stay.rows if outs else ():
            place = bisect_right(outs, first, key=_BOTTOM)
            while place < len(outs) and (out := outs[place]).top < stop:
                place += 1
                if out.start < stay.end and stay.start < out.end:
                    hosts = min(stop, out.bottom) - max(first, out.top)
                    self._take(max(stay.start, out.start), min(stay.end, out.end), -hosts * stay.cores)

    def levels(self) -> Iterator[tuple[int, float]]:
        """From each time on."""
        times = sorted(self._changes)
        for time, level in zip(times, accumulate(map(self._changes.__getitem__, times)), strict=True):
            if time < self._end:
                yield time, max(0.0, round(level, 1))

    def _take(self, start: int, end: int, cores: float) -> None:
        if (start := max(self._start, start)) < end:
            self._changes[start] -= cores
            self._changes[end] += cores
