"""The links of a timeline: slots, and the stretches of them that a long walk takes in one step."""

from collections.abc import Iterator
from functools import lru_cache

from haizead.model.booking import Booking
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.resources import Vector, fields_of

_fields_of = lru_cache(maxsize=4)(fields_of)


class Slot:
    """From `start` until the next slot's. `free` is the site's total, with its guard bits set."""

    __slots__ = ("edges", "flips", "free", "next", "previous", "start", "starting", "stretch")
    free: Vector  # right only while its stretch is owed nothing, as when the timeline hands it out
    next: "Slot"
    previous: "Slot"
    stretch: "Stretch"

    def __init__(self, start: int, earlier: "Slot | None" = None) -> None:
        """It takes over the rest of the `earlier` one."""
        self.start = start
        self.edges = 0  # bookings that start or end here; at 0 the slot merges with the one before
        self.starting: tuple[Booking, ...] = ()
        self.flips = NO_HOSTS  # the whole hosts that are taken or given back here
        if earlier:
            self.free, self.stretch = earlier.free, earlier.stretch
            self.previous, self.next = earlier, earlier.next
            self.next.previous = earlier.next = self


class Stretch:
    """The slots from `first` up to `stop`. A booking that passes through them all changes only `full` and `owed`.

    The present stretch is never owed anything.
    """

    __slots__ = ("first", "flips", "full", "least", "owed", "stop")

    def __init__(self, first: Slot, stop: Slot, full: HostSet) -> None:
        self.first = first
        self.stop = stop
        self.full = full  # in its first slot
        self.owed: Vector = 0  # still to be taken from `least` and from the `free` of its slots
        self.least: Vector | None = None  # of each resource; None if this and `flips` must be summed up again
        self.flips = NO_HOSTS

    def __iter__(self) -> Iterator[Slot]:
        slot = self.first
        while slot is not self.stop:
            yield slot
            slot = slot.next

    def settle(self) -> None:
        owed, self.owed, slot = self.owed, 0, self.first
        while slot is not self.stop:
            slot.free -= owed
            slot = slot.next
        if self.least is not None:
            self.least -= owed

    def sum_up(self, guards: Vector) -> Vector:
        if self.owed:
            self.settle()
        frees, flips = [], NO_HOSTS
        for slot in self:
            frees.append(slot.free)
            flips |= slot.flips
        self.flips, self.least = flips, sum(min(map(mask.__and__, frees)) for mask in _fields_of(guards))
        return self.least

    def divide(self, length: int) -> Iterator["Stretch"]:
        """Keeps its first `length` slots, and yields new stretches of the others."""
        self.settle()
        last, full, stop, self.least = self, self.full, self.stop, None
        for place, slot in enumerate(list(self)[1:], 1):
            full ^= slot.flips
            if not place % length:
                last.stop, last = slot, Stretch(slot, stop, full)
                yield last
            slot.stretch = last

    def absorb(self, following: "Stretch") -> None:
        self.settle()
        following.settle()
        for slot in following:
            slot.stretch = self
        self.stop, self.least = following.stop, None
