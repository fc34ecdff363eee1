"""Which hosts are out of use when."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from haizead.model import hostset
from haizead.model.booking import shifted
from haizead.model.hostset import HostSet
from haizead.model.outage import Outage


class Closures:
    """It never changes."""

    def __init__(self, outages: Iterable[Outage] = ()) -> None:
        self._times: list[int] = []
        self._hosts: list[HostSet] = []  # from each of those times on
        depths: dict[int, HostSet] = {}
        edges = (edge for hosts, start, end in outages for edge in ((start, 1, hosts), (end, -1, hosts)))
        for time, change, hosts in sorted(edges):
            depths = shifted(depths, hosts, change)
            if self._times and self._times[-1] == time:
                del self._times[-1], self._hosts[-1]
            self._times.append(time)
            self._hosts.append(hostset.union(depths.values()))

    def within(self, start: int, end: int) -> HostSet:
        """At any time in the period."""
        first, stop = bisect_right(self._times, start) - 1, bisect_left(self._times, end)
        return hostset.union(self._hosts[max(0, first) : stop])
