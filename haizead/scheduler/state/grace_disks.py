"""The sets of disks that are in their grace: when each expires, and whose turn it is to go from a full pool."""

from collections import Counter

from sortedcontainers import SortedList

from haizead.model.booking import FOREVER
from haizead.model.disks import DiskSet

_Turn = tuple[int, int, str]  # when a set expires, the lease that made it, and its key


class GraceDisks:
    """An index that `KeptDisks` keeps. A set that is being moved counts, and is not to be taken meanwhile."""

    def __init__(self) -> None:
        self._expiries: SortedList[_Turn] = SortedList()
        self._turns: dict[tuple[str, str], SortedList[_Turn]] = {}  # by host and project
        self._used: dict[str, Counter[str]] = {}  # MiB, by host and project

    def used_on(self, host: str) -> int:
        return self._used[host].total() if host in self._used else 0

    def used(self) -> int:
        return sum(map(self.used_on, self._used))

    def next_expiry(self) -> tuple[int, str]:
        """With the set's key."""
        if not self._expiries:
            return FOREVER, ""
        time, _, key = self._expiries[0]
        return time, key

    def first_to_go(self, host: str) -> str | None:
        """The key of the oldest set of the project that has most there."""
        oldest = [
            (-mib, turns[0])
            for project, mib in self._used.get(host, {}).items()
            if (turns := self._turns.get((host, project)))
        ]
        return min(oldest)[1][2] if oldest else None

    def add(self, disks: DiskSet) -> None:
        for host, mib in disks.real_sizes().items():
            self._used.setdefault(host, Counter())[disks.project] += mib
        if disks.relocated_by is None:
            self._expiries.add(_turn_of(disks))
            for host in disks.hosts:
                self._turns.setdefault((host, disks.project), SortedList()).add(_turn_of(disks))

    def discard(self, disks: DiskSet) -> None:
        for host, mib in disks.real_sizes().items():
            self._used[host][disks.project] -= mib
        if disks.relocated_by is None:
            self._expiries.remove(_turn_of(disks))
            for host in disks.hosts:
                self._turns[host, disks.project].remove(_turn_of(disks))


def _turn_of(disks: DiskSet) -> _Turn:
    assert disks.expires is not None
    return disks.expires, disks.made_by, disks.key
