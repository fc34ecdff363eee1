"""What the parts of the scheduler share: the time, the live leases and their bookings."""

from bisect import bisect_left
from collections.abc import Callable

from haizead.model.booking import Booking
from haizead.model.hostset import NO_HOSTS
from haizead.model.lease import Lease, Run
from haizead.model.settings import Settings
from haizead.model.site import Site
from haizead.model.states import State
from haizead.scheduler.agenda import ENDS, Agenda
from haizead.scheduler.overheads import Overheads
from haizead.scheduler.placer import Placer
from haizead.slots.journal import Journal
from haizead.slots.table import SlotTable
from haizead.slots.turns import Turns


class Plan:
    def __init__(self, site: Site, settings: Settings, now: int) -> None:
        self.site = site
        self.settings = settings
        self.now = now
        self.overheads = Overheads(site, settings)
        self.journal = Journal()
        self.table = SlotTable(site, now, self.journal)
        self.disks: Turns[tuple[Run, str]] = Turns(self.journal)  # suspends and resumes
        self.network: Turns[Run] = Turns(self.journal)  # migrations
        self.placer = Placer(self.table, self._moved)
        self.agenda = Agenda()
        self.leases: dict[int, Lease] = {}
        self.changed: dict[int, Lease] = {}
        self.preemptible: dict[int, Lease] = {}  # those that have a run
        self.adjustable: dict[int, Lease] = {}  # their runs may start sooner or last longer if room comes free
        self.queue: list[Lease] = []  # in order of service
        self.future_booked: dict[int, Lease] = {}
        self.unreachable = NO_HOSTS
        self.queue_may_move = False  # room was freed, or a lease came back, since the queue was last gone through

    def touch(self, lease: Lease) -> None:
        """Notes that the lease needs storing."""
        if lease.id not in self.changed:
            self.changed[lease.id] = lease
            if self.journal.open_trials:
                self.journal.on_undo(lambda: self.changed.pop(lease.id))

    def rouse(self, lease: Lease) -> None:
        """The times of the lease's run have changed, so the runner must look at it again."""
        self.touch(lease)
        self.journal.on_undo(self.agenda.restorer(lease.id))
        self.agenda.set(lease.id, self.now, ENDS)

    def register(self, lease: Lease, run: Run) -> None:
        if lease.request.preemptible:
            self.preemptible[lease.id] = lease
        if lease.request.start is None and (run.ending != "finish" or run.booking.start > self.now):
            self.note_adjustable(lease)

    def note_adjustable(self, lease: Lease) -> None:
        self.journal.put(self.adjustable, lease.id, lease)

    def unregister(self, lease: Lease) -> None:
        self.preemptible.pop(lease.id, None)
        self.adjustable.pop(lease.id, None)

    def release(self, booking: Booking) -> None:
        if booking in self.table:
            self.table.remove(booking)
            if not self.queue_may_move:
                self.journal.set(self, "queue_may_move", True)

    def place_in_queue(self, lease: Lease) -> int:
        return bisect_left(self.queue, lease.id, key=_queue_order)

    def enqueue(self, lease: Lease, reason: str = "", displace: bool = True) -> None:
        """Puts the lease at its place by arrival and, with `displace`, ahead of any room kept for those behind it."""
        state: State = "suspended" if lease.saved else "queued"
        if lease.state != state:
            lease.become(state, self.now, reason)
        if not self.queue or self.queue[-1].id < lease.id:
            self.queue.append(lease)
            return
        self.queue.insert(self.place_in_queue(lease), lease)
        for other in [other for other in self.future_booked.values() if displace and other.id > lease.id]:
            self.drop_future_booking(other)
        self.queue_may_move = True

    def dequeue(self, lease: Lease) -> None:
        del self.queue[self.place_in_queue(lease)]
        if lease.future_booking:
            self.drop_future_booking(lease)

    def give_future_booking(self, lease: Lease, booking: Booking) -> None:
        lease.future_booking = booking
        self.future_booked[lease.id] = lease
        if lease.first_expected_start is None and not lease.runs:
            lease.first_expected_start = booking.start + self.settings.boot_time
        self.touch(lease)

    def drop_future_booking(self, lease: Lease) -> None:
        assert lease.future_booking
        self.release(lease.future_booking)
        self.journal.set(lease, "future_booking", None)
        self.journal.delete(self.future_booked, lease.id)
        self.touch(lease)

    def lift_future_bookings(self, behind: int = 0) -> list[Lease]:
        """Takes the queue's bookings, or those behind one lease, out of the table, within a trial."""
        holders = sorted((lease for lease in self.future_booked.values() if lease.id > behind), key=_queue_order)
        for lease in holders:
            assert lease.future_booking
            self.table.remove(lease.future_booking)
        return holders

    def outranking_queue(self, book: Callable[[], bool], at_once: bool = False, behind: int = 0) -> bool:
        """Runs `book` at the expense of the queue's future bookings: `at_once`, or only if it fails beside them."""
        if not self.future_booked:
            return book()
        if not at_once and book():
            return True
        with self.journal.trial() as trial:
            holders = self.lift_future_bookings(behind)
            if not book():
                return False
            # Once one has lost its room, those behind it give up theirs, so that it does not go to the back.
            displaced = False
            for lease in holders:
                assert lease.future_booking
                displaced = displaced or not self.placer.keep_room(lease.future_booking)
                if displaced:
                    self.drop_future_booking(lease)
                self.touch(lease)
            self.journal.set(self, "queue_may_move", True)
            trial.keep()
        return True

    def _moved(self, lease_id: int) -> None:
        if lease := self.leases.get(lease_id):
            self.touch(lease)


def _queue_order(lease: Lease) -> int:
    return lease.id
