"""What the parts of the scheduler share: the time, the live leases and their bookings."""

from bisect import bisect_left
from collections.abc import Callable
from operator import attrgetter

from haizead.model.booking import Booking
from haizead.model.hostset import NO_HOSTS
from haizead.model.lease import Lease, Run
from haizead.model.ledger import Ledger
from haizead.model.past_use import PastUse
from haizead.model.settings import Settings
from haizead.model.site import Site
from haizead.model.states import State
from haizead.policies.door import Policies
from haizead.scheduler.planning.agenda import ENDS, Agenda
from haizead.scheduler.planning.checkpoint import Checkpoint
from haizead.scheduler.planning.host_choice import hosts_in_order
from haizead.scheduler.planning.overheads import Overheads
from haizead.scheduler.planning.placer import Placer
from haizead.slots.journal import Journal
from haizead.slots.load import Load
from haizead.slots.overdraft import Overdraft
from haizead.slots.table import SlotTable
from haizead.slots.turns import Turns


class Plan:
    def __init__(
        self, site: Site, settings: Settings, now: int, policies: Policies, ledger: Ledger, past_use: PastUse
    ) -> None:
        self.site = site
        self.settings = settings
        self.now = now
        self.policies = policies
        self.ledger = ledger
        self.past_use = past_use if "queue_order" in policies.roles or "admission" in policies.roles else None
        self.overheads = Overheads(site, settings)
        self.journal = Journal()
        self.table = SlotTable(site, now, self.journal)
        self.effort = self.table.effort
        self.overdraft = Overdraft(self.table)
        self.disks: Turns[tuple[Run, str]] = Turns(self.journal)  # suspends and resumes
        self.network: Turns[Run] = Turns(self.journal)  # migrations
        self.placer = Placer(
            self.table, self._moved, self._hosts_in_order if "host_selection" in policies.roles else None
        )
        self.agenda = Agenda(self.journal)
        self.leases: dict[int, Lease] = {}
        self.checkpoint = Checkpoint(self.journal, self.leases)
        self.changed: dict[int, Lease] = {}
        self.preemptible: dict[int, Lease] = {}  # the best-effort ones that have a run
        self.has_deadline_leases = False  # or has had
        self.adjustable: dict[int, Lease] = {}  # their runs may start sooner or last longer if room comes free
        self.queue: list[Lease] = []  # in order of service
        self.future_booked: dict[int, Lease] = {}
        self.bidders: dict[int, Lease] = {}  # waiting in the auction
        self.newcomer: Lease | None = None  # the lease that is being decided on
        self.lifted: list[Booking] = []  # the would-be victims of a preemption that is being tried
        self.room_came_early = False  # which is when deadline leases may move up
        self.unreachable = NO_HOSTS
        self.queue_may_move = False  # room was freed, or a lease came back, since the queue was last gone through

    def touch(self, lease: Lease) -> None:
        """Notes that the lease needs storing. Call it before any change that is not in the journal."""
        if self.checkpoint.is_open:
            self.checkpoint.back_up(lease)
        if lease.id not in self.changed:
            self.changed[lease.id] = lease
            if self.journal.open_trials:
                self.journal.on_undo(lambda: self.changed.pop(lease.id))

    def rouse(self, lease: Lease) -> None:
        """The times of the lease's run have changed, so the runner must look at it again."""
        self.touch(lease)
        self.agenda.set(lease.id, self.now, ENDS)

    def register(self, lease: Lease, run: Run) -> None:
        request = lease.request
        if request.preemptible and request.kind == "best-effort":
            self.preemptible[lease.id] = lease
        self.has_deadline_leases |= request.kind == "deadline"
        if request.kind != "reservation" and (run.ending != "finish" or run.booking.start > self.now):
            self.note_adjustable(lease)

    def note_adjustable(self, lease: Lease) -> None:
        self.journal.put(self.adjustable, lease.id, lease)

    def unregister(self, lease: Lease) -> None:
        self.preemptible.pop(lease.id, None)
        self.adjustable.pop(lease.id, None)

    def release(self, booking: Booking, may_move_queue: bool = True) -> None:
        if booking in self.table:
            self.table.remove(booking)
            if may_move_queue and not self.queue_may_move:
                self.journal.set(self, "queue_may_move", True)

    def place_in_queue(self, lease: Lease) -> int:
        if self.queue and self.queue[0] is lease:
            return 0
        if self.queue and self.queue[-1] is lease:
            return len(self.queue) - 1
        return bisect_left(self.queue, lease.queue_key, key=queue_key)

    def enqueue(self, lease: Lease, reason: str = "", displace: bool = True) -> None:
        """Puts the lease at its place by arrival and, with `displace`, ahead of any room kept for those behind it."""
        state: State = "suspended" if lease.saved else "queued"
        if lease.state != state:
            lease.become(state, self.now, reason)
        if "queue_order" in self.policies.roles:
            self.queue_may_move, displace = True, False  # the next pass puts it in its place
        if not self.queue or self.queue[-1].queue_key < lease.queue_key:
            self.queue.append(lease)
            return
        self.queue.insert(self.place_in_queue(lease), lease)
        for other in [other for other in self.future_booked.values() if displace and other.queue_key > lease.queue_key]:
            self.drop_future_booking(other)
        self.queue_may_move = True

    def dequeue(self, lease: Lease) -> None:
        if self.bidders.pop(lease.id, None):
            return
        del self.queue[self.place_in_queue(lease)]
        if lease.future_booking:
            self.drop_future_booking(lease)

    def give_future_booking(self, lease: Lease, booking: Booking) -> None:
        self.touch(lease)
        lease.future_booking = booking
        self.future_booked[lease.id] = lease
        if lease.first_expected_start is None and not lease.runs:
            lease.first_expected_start = booking.start + self.settings.boot_time

    def drop_future_booking(self, lease: Lease) -> None:
        assert lease.future_booking
        self.release(lease.future_booking)
        self.journal.set(lease, "future_booking", None)
        self.journal.delete(self.future_booked, lease.id)
        self.touch(lease)

    def lift_future_bookings(self, behind: Lease | None = None) -> list[Lease]:
        """Takes the queue's bookings, or those behind one lease, out of the table, within a trial."""
        holders = sorted(self.future_booked.values(), key=queue_key)
        holders = [lease for lease in holders if not behind or lease.queue_key > behind.queue_key]
        for lease in holders:
            assert lease.future_booking
            self.table.remove(lease.future_booking)
        return holders

    def outranking_queue(self, book: Callable[[], bool], at_once: bool = False, behind: Lease | None = None) -> bool:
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

    def _hosts_in_order(self, booking: Booking, load: Load, rooms: dict[int, int]) -> list[int]:
        lease = self.leases.get(booking.lease_id) or self.newcomer
        return hosts_in_order(self, lease, booking, load, rooms) if lease else list(rooms)

    def _moved(self, lease_id: int) -> None:
        if lease := self.leases.get(lease_id):
            self.touch(lease)


queue_key = attrgetter("queue_key")
