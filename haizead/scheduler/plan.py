"""What the parts of the scheduler share: the time, the live leases and their bookings."""

from bisect import bisect_left
from collections.abc import Callable

from haizead.model.booking import Booking
from haizead.model.lease import Lease
from haizead.model.settings import Settings
from haizead.model.site import Site
from haizead.scheduler.placer import Placer
from haizead.slots.journal import Journal
from haizead.slots.table import SlotTable


class Plan:
    def __init__(self, site: Site, settings: Settings, now: int) -> None:
        self.site = site
        self.settings = settings
        self.now = now
        self.journal = Journal()
        self.table = SlotTable(site, now, self.journal)
        self.placer = Placer(self.table, self._moved)
        self.leases: dict[int, Lease] = {}
        self.changed: dict[int, Lease] = {}
        self.queue: list[Lease] = []  # in order of service
        self.future_booked: dict[int, Lease] = {}
        self.queue_may_move = False  # room was freed, or a lease came back, since the queue was last gone through

    def touch(self, lease: Lease) -> None:
        """Notes that the lease needs storing."""
        if lease.id not in self.changed:
            self.changed[lease.id] = lease
            if self.journal.open_trials:
                self.journal.on_undo(lambda: self.changed.pop(lease.id))

    def release(self, booking: Booking) -> None:
        if booking in self.table:
            self.table.remove(booking)
            self.queue_may_move = True

    def place_in_queue(self, lease: Lease) -> int:
        return bisect_left(self.queue, lease.id, key=_queue_order)

    def enqueue(self, lease: Lease, reason: str = "") -> None:
        """Puts the lease at its place by arrival, ahead of any room kept for those behind it."""
        lease.become("queued", self.now, reason)
        if not self.queue or self.queue[-1].id < lease.id:
            self.queue.append(lease)
            return
        self.queue.insert(self.place_in_queue(lease), lease)
        for other in [other for other in self.future_booked.values() if other.id > lease.id]:
            self.drop_future_booking(other)
        self.queue_may_move = True

    def dequeue(self, lease: Lease) -> None:
        del self.queue[self.place_in_queue(lease)]
        if lease.future_booking:
            self.drop_future_booking(lease)

    def drop_future_booking(self, lease: Lease) -> None:
        assert lease.future_booking
        self.release(lease.future_booking)
        lease.future_booking = None
        del self.future_booked[lease.id]
        self.touch(lease)

    def lift_future_bookings(self) -> list[Lease]:
        """Takes the queue's bookings out of the table, within a trial."""
        holders = sorted(self.future_booked.values(), key=_queue_order)
        for lease in holders:
            assert lease.future_booking
            self.table.remove(lease.future_booking)
        return holders

    def outranking_queue(self, book: Callable[[], bool]) -> bool:
        """Runs `book`, if need be at the expense of the queue's future bookings."""
        if book():
            return True
        if not self.future_booked:
            return False
        with self.journal.trial() as trial:
            holders = self.lift_future_bookings()
            if not book():
                return False
            trial.keep()
        # Once one has lost its room, those behind it give up theirs, so that it does not go to the back.
        displaced = False
        for lease in holders:
            assert lease.future_booking
            displaced = displaced or not self.placer.keep_room(lease.future_booking)
            if displaced:
                self.drop_future_booking(lease)
            self.touch(lease)
        self.queue_may_move = True
        return True

    def _moved(self, lease_id: int) -> None:
        if lease := self.leases.get(lease_id):
            self.touch(lease)


def _queue_order(lease: Lease) -> int:
    return lease.id
