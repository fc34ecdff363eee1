"""The sets of disks that outlast their VMs, and the unsettled leases that name them."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Literal, NamedTuple

from sortedcontainers import SortedList

from haizead.model.booking import FOREVER, Booking
from haizead.model.disks import DiskSet
from haizead.model.journal import Journal
from haizead.model.lease import Lease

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
        self.last_placed: dict[str, tuple[DiskSet, Booking]] = {}  # by key; that booking may not be a run's yet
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
        return self.by_key.get(lease.disks_key) or DiskSet.of(lease.disks_key, lease.request)

    def held_by(self, lease: Lease) -> DiskSet | None:
        return self._by_holder.get(lease.id)

    def leases_of(self, key: str) -> list[Lease]:
        return [lease for _, lease in sorted(self.claimants.get(key, {}).items())]

    def next_expiry(self) -> tuple[int, str]:
        """With the set's key."""
        return self._expiries[0] if self._expiries else (FOREVER, "")

    def put(self, disks: DiskSet) -> None:
        self._replace(disks.key, disks)
        self.note_change()

    def remove(self, key: str) -> None:
        self._replace(key, None)
        self._journal.delete(self.last_placed, key)
        self.note_change()

    def attach(self, lease: Lease) -> None:
        disks = self.of(lease)
        self.put(disks)
        self._journal.put(self.claimants, disks.key, {})
        self._journal.put(self.claimants[disks.key], lease.id, lease)

    def detach(self, lease: Lease) -> None:
        assert lease.disks_key
        self._journal.delete(self.claimants[lease.disks_key], lease.id)
        self._journal.delete(self.last_placed, lease.disks_key)
        if not self.claimants[lease.disks_key]:
            self._journal.delete(self.claimants, lease.disks_key)
        self.note_change()

    def note_placed(self, disks: DiskSet, booking: Booking) -> None:
        self._journal.delete(self.last_placed, disks.key)
        self._journal.put(self.last_placed, disks.key, (disks, booking))

    def tell(self, what: Fate, disks: DiskSet, reason: str = "") -> None:
        self._journal.set(self, "news", (*self.news, DiskNews(what, disks, reason)))

    def take_news(self) -> tuple[DiskNews, ...]:
        news, self.news = self.news, ()
        return news

    def note_change(self) -> None:
        self._journal.set(self, "has_changed", True)

    def note_reviewed(self) -> None:
        self._journal.set(self, "has_changed", False)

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
