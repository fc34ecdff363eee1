"""The plan of a site that makes no predictions, and all that the backfiller asks of a plan."""

from collections import deque
from collections.abc import Callable
from operator import attrgetter

from haizead.model.booking import FOREVER, Booking
from haizead.model.lease import Lease
from haizead.model.run import Run
from haizead.scheduler.planning.compactor import ScheduleCompactor
from haizead.scheduler.queueing.plan import Plan
from haizead.scheduler.queueing.queue_planner import QueuePlanner, StartTerms
from haizead.scheduler.state.scheduler_state import SchedulerState

# A future booking goes by estimates. When its lease cannot start after all, it waits this long or for a change.
RETRY_PAUSE_S, SHARED_RETRY_PAUSE_S = 30, 600  # at most; any change of the load ends it


class RealPlan(Plan):
    """Future bookings are in the slot table itself, where they are in everyone's way."""

    bookings_last = True  # from one pass over the queue to the next
    length_of = attrgetter("work_left")
    next_due = FOREVER  # when the queue needs another pass, though nothing has changed

    def __init__(self, state: SchedulerState, queue_planner: QueuePlanner) -> None:
        super().__init__(state, queue_planner)
        # Books a run that delays no future booking, or fails and changes nothing.
        self.start: Callable[[Lease, StartTerms], Run | None] = queue_planner.start

    def save(self) -> None:
        self._state.journal.save(vars(self))

    def begin_pass(self) -> None:
        queue = self._state.queue
        self.next_due = FOREVER
        for booked in queue.future_booked.values():
            if booked.future_booking and booked.future_booking.start < self._state.now:
                # A booked start has slipped, so those behind it slip too rather than overtake it.
                for lease in list(queue.future_booked.values()):
                    queue.drop_future_booking(lease)
                break

    def could_start(self, lease: Lease) -> bool:
        """Whether a pass might start it, or the copying for it."""
        if lease.saved or lease.needs:
            return True
        table = self._state.table
        return (table.present.free - lease.demand.total) & table.guards == table.guards

    def prepare_to_book(self, lease: Lease, behind: deque[Lease], runs_may_grow: bool) -> bool:
        """Whether room that is kept for the lease would make any difference."""
        return True

    def give(self, lease: Lease, booking: Booking) -> None:
        self._state.queue.give_future_booking(lease, booking, booking.start + self._state.settings.boot_time)

    def confirm(self, lease: Lease, booking: Booking, due: int) -> None:
        """The lease has had its turn in this pass, and goes on waiting with this booking."""
        if due <= self._state.now:
            due = min(booking.start, self._state.now + RETRY_PAUSE_S)
        if due < self.next_due:
            self.next_due = due

    def adjust(self, lease: Lease, compactor: ScheduleCompactor) -> bool:
        """Improves its run, if that delays no future booking. Returns whether it has put off a cut."""
        return compactor.adjust(lease)
