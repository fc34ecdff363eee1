"""The slot table: what is booked on the site from now on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sortedcontainers import SortedDict

from haizead.model.booking import FOREVER, Booking, Placement, Share, hosts_of
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.outage import NO_LEASE, Outage
from haizead.model.resources import Vector
from haizead.model.site import Demand, Site
from haizead.slots.journal import Journal
from haizead.slots.load import Load, needs_of, raised

LAZY_FROM = 32  # bookings that have begun


class Slot(Load):
    """The load from `start` until the next slot's. `free` is the site's total, with its guard bits set."""

    __slots__ = ("edges", "free", "next", "previous", "start", "starting")
    next: "Slot"
    previous: "Slot"

    def __init__(self, start: int, free: Vector, full: HostSet, shared: dict[Vector, HostSet]) -> None:
        self.start = start
        self.free = free
        self.full = full
        self.shared = shared
        self.edges = 0  # bookings that start or end here; at 0 the slot merges with the one before
        self.starting: tuple[Booking, ...] = ()


class SlotTable:
    """A sorted index of change points finds where a period begins, and a chain of slots runs through it.

    While no booking that is still to begin has hosts, the present is the fullest moment, and few questions are about
    later hosts. A large table is then lazy: it keeps only the totals of later slots, until it is asked for a slot.
    """

    def __init__(self, site: Site, now: int, journal: Journal) -> None:
        self.site = site
        self.journal = journal
        self.guards = site.guards
        self.present = Slot(now, site.capacity | self.guards, NO_HOSTS, {})
        self.present.next = Slot(FOREVER, self.present.free, NO_HOSTS, {})
        self.present.next.previous = self.present
        self._future: SortedDict[int, Slot] = SortedDict()
        self.begun: set[Booking] = set()
        self.upcoming: set[Booking] = set()
        self.unplaced: set[Booking] = set()
        self.pinned: set[Booking] = set()  # of the upcoming ones
        self.outages: list[Outage] = []
        self._outage_marks: list[Booking] = []
        self.irregular = 0  # bookings that make one host differ from another
        self._is_lazy = self._is_outline = False
        self._longest = 0  # bounds how far back a booking that covers some moment may start

    def __contains__(self, booking: Booking) -> bool:
        return booking in self.begun or booking in self.upcoming

    def advance(self, now: int) -> None:
        """Forgets the past. A booking stays in the table, holding nothing once it is over, until it is removed."""
        slot = self.present
        if self._is_lazy and slot.next.start <= now:
            self._work_out_hosts()
        while slot.next.start <= now:
            slot = slot.next
            del self._future[slot.start], slot.previous
            self.upcoming.difference_update(slot.starting)
            self.pinned.difference_update(slot.starting)
            self.begun.update(slot.starting)
            slot.starting = ()
        slot.start = now
        self.present = slot
        self._is_lazy = self._is_lazy or (len(self.begun) >= LAZY_FROM and self.only_empties())

    def add(self, booking: Booking) -> None:
        """The caller has made sure that it fits."""
        if self.journal.open_trials:
            self.journal.on_undo(lambda: self.remove(booking))
        first = self.present
        if booking.start > first.start:
            if self._is_lazy and booking.placement:
                self._work_out_hosts()
            first = self._split(self._find(booking.start), booking.start)
            first.starting += (booking,)
            self.upcoming.add(booking)
            if booking.pinned:
                self.pinned.add(booking)
            self._longest = max(self._longest, booking.end - booking.start)
        else:
            self.begun.add(booking)
        if not booking.placement:
            self.unplaced.add(booking)
        self.irregular += not booking.demand.whole_hosts
        if booking.end > first.start:
            last = first
            while last.next.start <= booking.end:
                last = last.next
            self._split(last, booking.end)
            self._apply(booking, first, booking.end, 1)

    def remove(self, booking: Booking) -> None:
        if self.journal.open_trials:
            start, end, placement = booking.start, booking.end, booking.placement
            self.journal.on_undo(lambda: self._put_back(booking, start, end, placement))
        self.unplaced.discard(booking)
        self.irregular -= not booking.demand.whole_hosts
        if booking.start > self.present.start:
            self.upcoming.remove(booking)
            self.pinned.discard(booking)
            first = self._future[booking.start]
            first.starting = tuple(other for other in first.starting if other is not booking)
            self._merge(self._apply(booking, first, booking.end, -1))
            self._merge(first)
        else:
            self.begun.remove(booking)
            if booking.end > self.present.start:
                self._merge(self._apply(booking, self.present, booking.end, -1))

    def shorten(self, booking: Booking, end: int) -> None:
        if end < booking.end:
            self.move_end(booking, end)

    def move_end(self, booking: Booking, end: int) -> None:
        """Touches only the slots between the two ends. The caller has made sure that a later one fits."""
        old, now = booking.end, self.present.start
        if self._is_lazy:
            self._work_out_hosts()
        self.journal.on_undo(lambda: self.move_end(booking, old))
        booking.end = end
        if end > now:
            self._split(self.slot_at(end), end)
        if max(old, end) > now:
            self._apply(booking, self.slot_at(min(old, end)), max(old, end), 1 if end > old else -1)
        if old > now:
            self._merge(self._future[old])
        if booking.start > now:
            self._longest = max(self._longest, end - booking.start)

    def pin(self, booking: Booking) -> None:
        if not booking.pinned:
            self.journal.set(booking, "pinned", True)
            if booking in self.upcoming:
                self.pinned.add(booking)
                self.journal.on_undo(lambda: self.pinned.discard(booking))

    def close(self, outages: list[Outage]) -> None:
        """No booking is placed on these hosts at these times. Those that are there already are left alone."""
        for each in self._outage_marks:
            self.remove(each)
        self.outages = outages
        # They give the table change points where an outage begins and ends.
        self._outage_marks = [mark(start, start + 1 if end == FOREVER else end) for _, start, end in outages]
        for each in self._outage_marks:
            self.add(each)

    def closed(self, start: int, end: int) -> HostSet:
        hosts = NO_HOSTS
        for outage in self.outages:
            if outage.start < end and outage.end > max(start, self.present.start):
                hosts |= outage.hosts
        return hosts

    def is_pinned_from(self, time: int, hosts: HostSet) -> bool:
        """Whether a booking that cannot move takes any of the hosts at that very time."""
        slot = self._future.get(time)
        return bool(slot and any(other.pinned and hosts_of(other.placement) & hosts for other in slot.starting))

    def slot_at(self, time: int) -> Slot:
        if time < self.present.next.start:
            return self.present
        if self._is_lazy:
            self._work_out_hosts()
        return self._find(time)

    def slots(self, start: int, end: int) -> Iterator[Slot]:
        if self._is_lazy:
            self._work_out_hosts()
        slot = self._find(start)
        while slot.start < end:
            yield slot
            slot = slot.next

    def totals_fit_until(self, total: Vector, start: int, end: int) -> int:
        """The first moment from `start` at which the site as a whole lacks `total`, or `end`."""
        guards = self.guards
        slot = self._find(start)
        while slot.start < end:
            if (slot.free - total) & guards != guards:
                return max(start, slot.start)
            slot = slot.next
        return end

    def earliest_by_totals(self, total: Vector, duration: int, after: int, horizon: int = FOREVER) -> int:
        """The first start from which the site as a whole has `total` free for `duration`, or up to `horizon`."""
        guards = self.guards
        slot = self._find(after)
        start, end = after, min(after + duration, horizon)
        while slot.start < end:
            short = (slot.free - total) & guards != guards
            slot = slot.next
            if short:
                start = slot.start
                end = start + duration if start + duration < horizon else horizon
        return start

    def only_empties(self) -> bool:
        """Whether no host will hold more than it does now."""
        return self.upcoming <= self.unplaced and not self._is_outline

    def load(self, start: int, end: int) -> Load:
        """Hosts are at their fullest at the start, or when a booking begins."""
        full = self.closed(start, end) if self.outages else NO_HOSTS
        slot = self.slot_at(start)
        if slot.start >= end:
            return Load(full, {})
        full, shared = full | slot.full if full else slot.full, slot.shared
        if self.only_empties():
            return Load(full, shared)
        last_seen, shared, is_outline = shared, shared.copy(), self._is_outline
        while (slot := slot.next).start < end:
            if slot.starting or is_outline:
                full |= slot.full
                if slot.shared and slot.shared is not last_seen:
                    last_seen = slot.shared
                    for used, members in last_seen.items():
                        shared[used] = shared.get(used, NO_HOSTS) | members
        return Load(full, shared)

    def admits(self, demand: Demand, placement: Placement, start: int, end: int) -> bool:
        """Whether this placement fits with every other booking left where it is."""
        return self.totals_fit_until(demand.total, start, end) == end and (
            not placement or self.load(start, end).admits(self.site, demand, placement)
        )

    def starting_within(self, start: int, end: int) -> list[Booking]:
        """The bookings that start after `start` and before `end`, in a reproducible order."""
        found = [booking for slot in self.slots(start, end) if slot.start > start for booking in slot.starting]
        return sorted(found, key=by_start)

    def overlapping(self, start: int, end: int) -> list[Booking]:
        candidates = sorted(self.begun, key=by_start) + self.starting_within(start - self._longest, end)
        return [booking for booking in candidates if booking.end > start and booking.lease_id != NO_LEASE]

    def outline(self, without: Iterable[Booking] = ()) -> "SlotTable":
        """A table with the same load but no bookings to move or remove, to try things on."""
        copy = SlotTable(self.site, self.present.start, Journal())
        copy.irregular, copy.outages, copy._is_outline = self.irregular, self.outages, True
        last = copy.present
        for slot in self.slots(self.present.start, FOREVER):
            last = copy._split(last, slot.start)
            last.free, last.full, last.shared = slot.free, slot.full, slot.shared
        for booking in without:
            copy._apply(booking, copy.slot_at(booking.start), booking.end, -1)
        return copy

    def _find(self, time: int) -> Slot:
        if time < self.present.next.start:
            return self.present
        return self._future.get(time) or self._future.peekitem(self._future.bisect_right(time) - 1)[1]

    def _work_out_hosts(self) -> None:
        self._is_lazy, slot = False, self.present
        ending: defaultdict[int, list[Booking]] = defaultdict(list)
        for booking in self.begun:
            ending[booking.end].append(booking)
        while slot.next.start != FOREVER:
            earlier, slot = slot, slot.next
            slot.full, slot.shared = earlier.full, earlier.shared
            for booking in ending.get(slot.start, ()):
                slot.add(booking.demand, booking.placement, -1)

    def _put_back(self, booking: Booking, start: int, end: int, placement: Placement) -> None:
        booking.start, booking.end, booking.placement = start, end, placement
        self.add(booking)

    def _apply(self, booking: Booking, slot: Slot, end: int, sign: int) -> Slot:
        """Adds or removes the booking's load from `slot` up to `end`, and returns the slot there."""
        demand = booking.demand
        total = sign * demand.total
        if self._is_lazy or not booking.placement:
            if booking.placement:
                slot.add(demand, booking.placement, sign)
            while slot.start < end:
                slot.free -= total
                slot = slot.next
            return slot
        if demand.whole_hosts:
            hosts = hosts_of(booking.placement)
            while slot.start < end:
                slot.free -= total
                slot.full ^= hosts
                slot = slot.next
            return slot
        before = after = None
        needs = needs_of(demand, booking.placement, sign)
        while slot.start < end:
            slot.free -= total
            if after is not None and slot.shared is before:
                slot.shared = after
            else:
                before = slot.shared
                after = slot.shared = raised(before, needs)
            slot = slot.next
        return slot

    def _split(self, slot: Slot, time: int) -> Slot:
        if slot.start != time:
            earlier, slot = slot, Slot(time, slot.free, slot.full, slot.shared)
            slot.previous, slot.next = earlier, earlier.next
            earlier.next.previous = earlier.next = slot
            self._future[time] = slot
        slot.edges += 1
        return slot

    def _merge(self, slot: Slot) -> None:
        slot.edges -= 1
        if not slot.edges:
            slot.previous.next, slot.next.previous = slot.next, slot.previous
            del self._future[slot.start]


def mark(start: int, end: int, total: Vector = 0) -> Booking:
    """A booking of no hosts, for no lease."""
    return Booking(NO_LEASE, start, end, Demand((), 0, total=total, whole_hosts=True), (Share(0, NO_HOSTS, 0),), True)


def by_start(booking: Booking) -> tuple[int, int]:
    return booking.start, booking.lease_id
