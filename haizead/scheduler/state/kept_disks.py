"""The sets of disks that outlast their VMs, and the unsettled leases that name them."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Literal, NamedTuple

from sortedcontainers import SortedList

from haizead.model.booking import FOREVER
from haizead.model.disks import DiskSet
from haizead.model.journal import Journal
from haizead.model.lease import Lease
from haizead.model.states import FINAL
from haizead.scheduler.state.kept_room import WHERE_THEY_LIE, KeptRoom

Fate = Literal["kept", "moved", "not moved", "expired"]


class DiskNews(NamedTuple):
    """What has happened to a set with no word from a user."""

    what: Fate
    disks: DiskSet
    reason: str = ""


class KeptDisks:
    def __init__(self, sets: Iterable[DiskSet], journal: Journal) -> None:
        self._journal = journal
        self._by_name: dict[tuple[str, str], DiskSet] = {}
        self._by_holder: dict[int, DiskSet] = {}
        self._expiries: SortedList[tuple[int, str]] = SortedList()
        self._all: frozenset[DiskSet] | None = None
        self.by_key: dict[str, DiskSet] = {}
        self.claimants: dict[str, dict[int, Lease]] = {}  # by key, and by the lease's id
        self._turns: SortedList[tuple[str, int, int]] = SortedList()  # each claimant's key, asked start and id
        self._turn_of: dict[int, tuple[str, int, int]] = {}
        self.room = KeptRoom(journal)
        self.room_taken: Counter[str] = Counter()  # MiB by host
        self.relocating: DiskSet | None = None
        self.has_changed = True  # since `note_reviewed`
        self.news: tuple[DiskNews, ...] = ()
        for disks in sets:
            self.put(disks)

    @property
    def all(self) -> frozenset[DiskSet]:
        """The same object until one changes, so that a commit can tell at once that none has."""
        if self._all is None:
            self._all = frozenset(self.by_key.values())
        return self._all

    def named(self, project: str, name: str) -> DiskSet | None:
        return self._by_name.get((project, name))

    def of(self, lease: Lease) -> DiskSet:
        """For a lease that has a key. One that is being decided on may be the first to name them."""
        assert lease.disks_key
        disks = self.by_key.get(lease.disks_key) or DiskSet.of(lease.disks_key, lease.request)
        return disks.with_seats(lease.request.seats) if lease.request.seats else disks

    def booted_by(self, lease: Lease) -> DiskSet:
        """Without those of the seats that it does not have."""
        return self.of(lease).part_for(lease.request)

    def held_by(self, lease: Lease) -> DiskSet | None:
        return self._by_holder.get(lease.id)

    def leases_of(self, key: str) -> list[Lease]:
        return [lease for _, lease in sorted(self.claimants.get(key, {}).items())]

    def neighbour(self, key: str, start: int, later: bool, but: int = 0) -> Lease | None:
        """The unfinished lease whose turn is the last before that start, or the first from it on."""
        low, high = ((key, start, 0), (key, FOREVER + 1, 0)) if later else ((key, -FOREVER, 0), (key, start, 0))
        leases = (self.claimants[key][turn[2]] for turn in self._turns.irange(low, high, reverse=not later))
        return next((lease for lease in leases if lease.id != but and lease.state not in FINAL), None)

    def next_expiry(self) -> tuple[int, str]:
        """With the set's key."""
        return self._expiries[0] if self._expiries else (FOREVER, "")

    def put(self, disks: DiskSet) -> None:
        self._replace(disks.key, disks)
        self.room.hold(disks.key, WHERE_THEY_LIE, disks.room_taken())
        self.note_change()

    def remove(self, key: str) -> None:
        self._replace(key, None)
        self.room.hold(key, WHERE_THEY_LIE, Counter())
        self.note_change()

    def attach(self, lease: Lease) -> None:
        """Again when it has asked for another start, or other seats."""
        disks = self.of(lease)
        self.put(disks)
        self._journal.put(self.claimants, disks.key, {})
        self._journal.put(self.claimants[disks.key], lease.id, lease)
        start = lease.submitted if lease.request.start is None else lease.request.start
        self._set_turn(lease.id, (disks.key, start, lease.id))

    def detach(self, lease: Lease) -> None:
        assert lease.disks_key
        self._journal.delete(self.claimants[lease.disks_key], lease.id)
        self._set_turn(lease.id, None)
        self.room.hold(lease.disks_key, lease.id, Counter())
        if not self.claimants[lease.disks_key]:
            self._journal.delete(self.claimants, lease.disks_key)
        self.note_change()

    def tell(self, what: Fate, disks: DiskSet, reason: str = "") -> None:
        self._journal.set(self, "news", (*self.news, DiskNews(what, disks, reason)))

    def take_news(self) -> tuple[DiskNews, ...]:
        news, self.news = self.news, ()
        return news

    def note_change(self) -> None:
        self._journal.set(self, "has_changed", True)

    def note_reviewed(self) -> None:
        self._journal.set(self, "has_changed", False)

    def _set_turn(self, lease_id: int, turn: tuple[str, int, int] | None) -> None:
        if old := self._turn_of.pop(lease_id, None):
            self._turns.remove(old)
        self._journal.on_undo(partial(self._set_turn, lease_id, old))
        if turn:
            self._turn_of[lease_id] = turn
            self._turns.add(turn)

    def _replace(self, key: str, new: DiskSet | None) -> None:
        if (old := self.by_key.get(key)) == new:
            return
        self._journal.on_undo(partial(self._replace, key, old))
        self._all = None
        if old:
            del self.by_key[key], self._by_name[old.project, old.name]
            self._by_holder.pop(old.holder or 0, None)
            self._expiries.discard((old.expires or 0, key))
            self.room_taken -= old.room_taken()
            self.relocating = None if old.relocated_by is not None else self.relocating
        if new:
            self.by_key[key] = self._by_name[new.project, new.name] = new
            self.room_taken += new.room_taken()
            if new.holder:
                self._by_holder[new.holder] = new
            if new.relocated_by is not None:
                self.relocating = new
            elif new.expires is not None:
                self._expiries.add((new.expires, key))
