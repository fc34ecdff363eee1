"""Things that hosts do one at a time, such as writing memory to disk or using a link."""

from collections.abc import Hashable, Iterator
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from sortedcontainers import SortedKeyList

from haizead.model import hostset
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.journal import Journal

Owner = TypeVar("Owner", bound=Hashable)


class Turn(NamedTuple, Generic[Owner]):
    owner: Owner
    start: int
    end: int
    hosts: HostSet


class DeviceSchedule(Generic[Owner]):
    """Two turns clash if they have a moment and a host in common. An owner has one turn at most."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._by_start: SortedKeyList[Turn[Owner], int] = SortedKeyList(key=attrgetter("start"))
        self._by_owner: dict[Owner, Turn[Owner]] = {}
        self._longest = 0

    def take(self, owner: Owner, start: int, end: int, hosts: HostSet) -> None:
        self.release(owner)
        if hosts and end > start:
            turn = self._by_owner[owner] = Turn(owner, start, end, hosts)
            self._by_start.add(turn)
            self._longest = max(self._longest, end - start)
            self._journal.on_undo(lambda: self.release(owner))

    def release(self, owner: Owner) -> None:
        if turn := self._by_owner.pop(owner, None):
            self._by_start.remove(turn)
            self._journal.on_undo(lambda: self.take(*turn))

    def within(self, start: int, end: int) -> Iterator[Turn[Owner]]:
        turns = self._by_start.irange_key(start - self._longest, end - 1)
        return (turn for turn in turns if turn.end > start)

    def hosts_within(self, start: int, end: int) -> HostSet:
        if not self._by_owner:
            return NO_HOSTS
        return hostset.union(turn.hosts for turn in self.within(start, end))

    def earliest(self, hosts: HostSet, after: int, length: int) -> int:
        """The first start from `after` of a turn that clashes with none."""
        if hosts and length and self._by_owner:
            for turn in self._by_start.irange_key(after - self._longest):
                if turn.start >= after + length:
                    break
                if turn.hosts & hosts:
                    after = max(after, turn.end)
        return after

    def latest(self, hosts: HostSet, after: int, by: int, length: int) -> int | None:
        """The last start from `after` of a turn that clashes with none and is over by `by`."""
        start = by - length
        if hosts and length and self._by_owner:
            for turn in self._by_start.irange_key(max_key=by - 1, reverse=True):
                if start < after or turn.start + self._longest <= start:
                    break
                if turn.hosts & hosts and turn.end > start:
                    start = min(start, turn.start - length)
        return start if start >= after else None
