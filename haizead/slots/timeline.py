"""The site's load over time, as a chain of slots. It knows amounts and hosts, and nothing of leases."""

from collections.abc import Iterator

from sortedcontainers import SortedDict

from haizead.model.booking import FOREVER, Booking, hosts_of
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.resources import Vector
from haizead.model.site import Site
from haizead.slots.idle import IdleHosts
from haizead.slots.load import Levels, Load, needs_of, raised

MILESTONE_GAP = 24  # slots


class Slot:
    """From `start` until the next slot's. `free` is the site's total, with its guard bits set."""

    __slots__ = ("edges", "flips", "free", "full", "next", "previous", "rises", "shared", "start", "starting")
    next: "Slot"
    previous: "Slot"

    def __init__(self, start: int, free: Vector) -> None:
        self.start = start
        self.free = free
        self.edges = 0  # bookings that start or end here; at 0 the slot merges with the one before
        self.starting: tuple[Booking, ...] = ()
        # How its hosts differ from those of the slot before.
        self.flips = NO_HOSTS
        self.rises: Levels | None = None
        # The parts of its `Load`, if they are known. Ask the timeline for them.
        self.full: HostSet | None = None
        self.shared: Levels | None = None


class Timeline:
    """Every slot has its totals, but only the change in its hosts, so a booking's hosts are not copied into each.

    Hosts that are taken whole are known in the present and at milestones, which are put wherever a search has had to
    walk far. The levels of shared hosts are worked out when asked for, and kept until a booking changes them.
    """

    def __init__(self, site: Site, now: int) -> None:
        self.site = site
        self.guards = site.guards
        self.present = Slot(now, site.capacity | self.guards)
        self.present.full, self.present.shared = NO_HOSTS, {}
        self.present.next = Slot(FOREVER, self.present.free)
        self.present.next.previous = self.present
        self.irregular = 0  # bookings that make one host differ from another
        # Reasons why a slot may have less than the one before. With quotas there is always one, as a credit may end.
        self._dips = int(bool(site.quotas.guards))
        self._idle = IdleHosts()
        self._by_start: dict[int, Slot] = {}
        self._milestones: SortedDict[int, Slot] = SortedDict()

    def slot_at(self, time: int) -> Slot:
        slot = self.present
        if time < slot.next.start:
            return slot
        if time in self._by_start:
            return self._by_start[time]
        if self._milestones and (place := self._milestones.bisect_right(time)):
            slot = self._milestones.peekitem(place - 1)[1]
        milestone, steps = slot, 0
        while slot.next.start <= time and slot.next.start != FOREVER:
            slot = slot.next
            steps += 1
        if steps > MILESTONE_GAP:
            self._put_milestones(milestone, steps)
        return slot

    def slots(self, start: int, end: int) -> Iterator[Slot]:
        slot = self.slot_at(start)
        while slot.start < end:
            yield slot
            slot = slot.next

    def totals_fit_until(self, total: Vector, start: int, end: int) -> int:
        """The first moment from `start` at which the site as a whole lacks `total`, or `end`."""
        guards, slot = self.guards, self.present
        if start >= slot.next.start:
            slot = self.slot_at(start)
        while slot.start < end:
            if (slot.free - total) & guards != guards:
                return start if start > slot.start else slot.start
            if not self._dips:
                break
            slot = slot.next
        return end

    def earliest_by_totals(self, total: Vector, duration: int, after: int, horizon: int = FOREVER) -> int:
        """The first start from which the site as a whole has `total` free for `duration`, or up to `horizon`."""
        guards, slot = self.guards, self.slot_at(after)
        start = after
        while slot.start < horizon and slot.start - start < duration:
            if (slot.free - total) & guards != guards:
                start = slot.next.start
            slot = slot.next
        return start

    def full_in(self, slot: Slot) -> HostSet:
        flips, steps = NO_HOSTS, 0
        while (full := slot.full) is None:
            flips ^= slot.flips
            slot = slot.previous
            steps += 1
        if steps > MILESTONE_GAP:
            self._put_milestones(slot, steps)
        return full ^ flips if flips else full

    def first_idle(self, count: int) -> HostSet:
        """That many of the hosts that nothing has taken whole at present, or none."""
        return self._idle.lowest(self.site.hosts ^ (self.present.full or NO_HOSTS), count)

    def shared_in(self, slot: Slot) -> Levels:
        if not self.irregular:
            return {}
        wanted = slot
        while (levels := slot.shared) is None:
            slot = slot.previous
        while slot is not wanted:
            slot = slot.next
            levels = slot.shared = raised(levels, slot.rises) if slot.rises else levels
        return levels

    def load_at(self, time: int) -> Load:
        slot = self.slot_at(time)
        return Load(self.full_in(slot), self.shared_in(slot))

    def loads(self, start: int, end: int) -> Iterator[tuple[Slot, Load]]:
        """The timeline must not change meanwhile."""
        full = None
        for slot in self.slots(start, end):
            full = self.full_in(slot) if full is None else full ^ slot.flips
            yield slot, Load(full, self.shared_in(slot))

    def busy_around(self, start: int, end: int, reach: int) -> Iterator[HostSet]:
        """The busy hosts of the slots before `start` and from `end` on, by turns and the nearest first."""
        earlier, later = self.slot_at(start), self.slot_at(end)
        before, after = self.full_in(earlier), None
        for _ in range(reach):
            if earlier is not self.present:
                before, earlier = before ^ earlier.flips, earlier.previous
                yield before | sum(self.shared_in(earlier).values()) if self.irregular else before
            if later.start != FOREVER:
                after = self.full_in(later) if after is None else after ^ later.flips
                yield after | sum(self.shared_in(later).values()) if self.irregular else after
                later = later.next

    def _step(self) -> Slot:
        """Makes the next slot the present."""
        slot = self.present.next
        if slot.full is None:
            slot.full = self.full_in(slot)
        else:
            del self._milestones[slot.start]
        if slot.flips:
            self._idle.flip(slot.flips)
        slot.shared = self.shared_in(slot)
        del self._by_start[slot.start], slot.previous
        self.present = slot
        return slot

    def _apply(self, booking: Booking, first: Slot, end: int, sign: int) -> Slot:
        """Adds or removes the booking's load from `first` up to `end`, and returns the slot that starts there."""
        demand, placement, slot = booking.demand, booking.placement, first
        total = demand.total * sign
        hosts = hosts_of(placement) if placement and demand.whole_hosts else NO_HOSTS
        while slot.start < end:
            slot.free -= total
            if slot.full is not None:
                slot.full ^= hosts
            slot = slot.next
        if slot.start != end:
            slot = self._insert(slot.previous, end)
            slot.free += total
        if hosts:
            # Sharing the set where it can saves a copy, which is large on a large site.
            slot.flips = slot.flips ^ hosts if slot.flips else hosts
            if first is self.present:
                self._idle.flip(hosts)
            else:
                first.flips = first.flips ^ hosts if first.flips else hosts
        elif placement and not demand.whole_hosts:
            self._raise_levels(needs_of(demand, placement, sign), first, slot)
        return slot

    def _raise_levels(self, needs: Levels, first: Slot, stop: Slot) -> None:
        stop.rises = raised(stop.rises or {}, {-amount: hosts for amount, hosts in needs.items()})
        if first is self.present:
            first.shared, first = raised(first.shared or {}, needs), first.next
        else:
            first.rises = raised(first.rises or {}, needs)
        while first is not stop:
            first.shared, first = None, first.next

    def _split(self, time: int) -> Slot:
        """The slot that starts at that time, which is not in the past."""
        slot = self.slot_at(time)
        return slot if slot.start == time else self._insert(slot, time)

    def _insert(self, earlier: Slot, time: int) -> Slot:
        slot = self._by_start[time] = Slot(time, earlier.free)
        slot.previous, slot.next = earlier, earlier.next
        earlier.next.previous = earlier.next = slot
        return slot

    def _merge(self, slot: Slot) -> None:
        slot.edges -= 1
        if not slot.edges:
            slot.previous.next, slot.next.previous = slot.next, slot.previous
            del self._by_start[slot.start]
            if slot.full is not None:
                del self._milestones[slot.start]

    def _put_milestones(self, slot: Slot, steps: int) -> None:
        """Among that many slots after a milestone or the present, of which none is one."""
        full = self.full_in(slot)
        for step in range(1, steps + 1):
            slot = slot.next
            full ^= slot.flips
            if not step % (MILESTONE_GAP // 2 + 1):
                slot.full, self._milestones[slot.start] = full, slot
