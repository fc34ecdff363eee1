"""What the queue is booked on."""

from haizead.model.booking import FOREVER, Booking
from haizead.model.lease import Lease
from haizead.scheduler.placement.choosers import HostChooser, RealHostChooser
from haizead.scheduler.placement.placer import Placer
from haizead.scheduler.placement.setbacks import why_never_placed
from haizead.scheduler.queueing.queue_planner import QueuePlanner
from haizead.scheduler.state.scheduler_state import SchedulerState
from haizead.slots.table import SlotTable


class Plan:
    """The slot table, or a copy of it. The backfiller and the forecast both keep room for a lease through this."""

    def __init__(self, state: SchedulerState, queue_planner: QueuePlanner, copy: SlotTable | None = None) -> None:
        self._state = state
        self._queue_planner = queue_planner
        self._placer = Placer(HostChooser(copy) if copy else RealHostChooser(state))
        self.table = copy or state.table

    def keep_room(
        self, lease: Lease, after: int, lengths: tuple[int, int], before: int = FOREVER, like: Booking | None = None
    ) -> Booking | None:
        """Books the first gap that has the least of the two lengths, for as long as it lasts, up to the full one."""
        if self.table.is_scratch_copy and lease.needs and why_never_placed(self._state, lease):
            return None  # a copy knows nothing of its needs
        full, least = lengths
        booking = Booking(lease.id, after, after + least, lease.demand, like.placement if like else ())
        if lease.saved and not lease.run and self._queue_planner.stays_put(lease):
            booking.placement, booking.pinned = lease.saved, True
        return booking if self._placer.book_earliest(booking, before, longest=full) else None

    def shorten_as_predicted(self, lease: Lease, booking: Booking) -> bool:
        """Only in a copy. Returns whether the lease is expected to finish within the booking."""
        end = booking.start + self._state.overheads.hold_lengths(lease)[0] - lease.work_left + lease.work_expected
        if end < booking.end:
            self.table.move_end(booking, end)
        return end == booking.end
