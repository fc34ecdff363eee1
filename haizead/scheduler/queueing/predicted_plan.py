"""The plan of a site that predicts run times."""

from collections import deque
from operator import attrgetter

from haizead.model.booking import FOREVER, Booking, Placement
from haizead.model.lease import Lease
from haizead.model.run import Run
from haizead.scheduler.placement.choosers import HostChooser
from haizead.scheduler.placement.placer import Placer
from haizead.scheduler.planning.compactor import ScheduleCompactor
from haizead.scheduler.queueing.predictions import early_ends, predicted_end
from haizead.scheduler.queueing.queue_planner import QueuePlanner, StartTerms
from haizead.scheduler.queueing.real_plan import RETRY_PAUSE_S, SHARED_RETRY_PAUSE_S, RealPlan
from haizead.scheduler.state.scheduler_state import SchedulerState
from haizead.slots.table import mark


class PredictedPlan(RealPlan):
    """Future bookings are in a copy of the slot table, where they can overlap what runs are not expected to use.

    A lease starts only if the real table has room for it, so predictions decide no more than who may pass whom.
    The copy is made when a pass first needs it. Until then, `table` is the real one and nothing is booked.
    """

    bookings_last = False
    length_of = attrgetter("work_expected")

    def __init__(self, state: SchedulerState, queue_planner: QueuePlanner) -> None:
        super().__init__(state, queue_planner)
        self._bookings: list[Booking] = []
        self.start = self._start

    def save(self) -> None:
        super().save()
        self._state.journal.save(self._bookings)

    def begin_pass(self) -> None:
        queue = self._state.queue
        if queue.future_booked:  # from before a restart with other settings
            for lease in list(queue.future_booked.values()):
                queue.drop_future_booking(lease)
        self.table, self._bookings, self.next_due = self._state.table, [], FOREVER

    def prepare_to_book(self, lease: Lease, behind: deque[Lease], runs_may_grow: bool) -> bool:
        """Those at the back that can neither start nor be passed are dropped from the pass."""
        if not runs_may_grow:
            while behind and not self.could_start(behind[-1]):
                behind.pop()
            if not behind and not self.could_start(lease):
                return False
        if self._bookings:
            self.table.advance(self._state.now)  # a pass may have paused
        else:
            self._copy_the_table()
        return True

    def give(self, lease: Lease, booking: Booking) -> None:
        """The lease itself knows nothing of a booking in the copy."""

    def confirm(self, lease: Lease, booking: Booking, due: int) -> None:
        state = self._state
        self.shorten_as_predicted(lease, booking)
        self._bookings.append(booking)
        if due <= state.now + 1:  # it could not start, although the copy has room for it
            pause = RETRY_PAUSE_S if lease.demand.whole_hosts else SHARED_RETRY_PAUSE_S
            due = min(state.table.present.next.start, state.now + pause)
        if due < self.next_due:
            self.next_due = due

    def _start(self, lease: Lease, terms: StartTerms) -> Run | None:
        """With all its time if it is predicted to end before it is in the way, and else until it would be."""
        state = self._state
        if not self._bookings:
            return self._queue_planner.start(lease, terms)
        self.table.advance(state.now)
        start = terms.booked_start or state.now
        expected_end = start + lease.work_expected
        room_until = self.table.totals_fit_until(lease.demand.total, start, expected_end)
        may_start_later = lease.saved or lease.needs
        if (room_until == expected_end or may_start_later) and (run := self._start_until(lease, terms, FOREVER)):
            return run
        if not state.overheads.suspendable(lease):
            return None
        if room_until == expected_end:  # the totals fit, so it is particular hosts that are needed
            room_until = min(booking.start for booking in self._bookings)
        return self._start_until(lease, terms, room_until) if room_until > start else None

    def adjust(self, lease: Lease, compactor: ScheduleCompactor) -> bool:
        state, run = self._state, lease.run
        if not self._bookings or not run:
            return compactor.adjust(lease)
        self.table.advance(state.now)
        room_until = FOREVER
        if not lease.traits.is_promise and run.booking.end > state.now:
            room_until = self.table.totals_fit_until(lease.demand.total, run.booking.end, FOREVER)
        before = _room_of(lease)
        with state.journal.trial() as trial:
            self.save()
            barrier = self._block(room_until)
            is_put_off = compactor.adjust(lease)
            if barrier:
                state.table.remove(barrier)
            return trial.keep_if(_room_of(lease) == before or self._copy_the_table()) and is_put_off

    def _copy_the_table(self) -> bool:
        """Returns whether every future booking has kept its time."""
        state = self._state
        ends = early_ends(state)
        self.table = state.table.scratch_copy(ends=ends, journal=state.journal)
        self._placer = Placer(HostChooser(self.table))
        self.next_due = min([self.next_due, *ends.values()])  # when a prediction may prove short
        if not self._bookings:
            return True
        self._bookings = [_copy_of(booking, booking.end, booking.pinned) for booking in self._bookings]
        return all(map(self._placer.keep_room, self._bookings))

    def _start_until(self, lease: Lease, terms: StartTerms, limit: int) -> Run | None:
        state = self._state
        with state.journal.trial() as trial:
            barrier = self._block(limit)
            run = self._queue_planner.start(lease, terms)
            if barrier:
                state.table.remove(barrier)
            if not run:
                return None
            end = predicted_end(state, lease, run)
            if not trial.keep_if(self._admits(_copy_of(run.booking, end, pinned=True))):
                return None
        self.next_due = min(self.next_due, end)
        return run

    def _admits(self, booking: Booking) -> bool:
        """Adds it to the copy, and returns whether every future booking can keep its time."""
        table = self.table
        if not table.totals_fit(booking.demand.total, booking.start, booking.end):
            return False
        placed = [each for each in self._bookings if each.placement and each.start < booking.end]
        for each in placed:
            table.remove(each)
        table.add(booking)
        return all(map(self._placer.keep_place, placed))

    def _block(self, time: int) -> Booking | None:
        """Fills the real table at that time, so that a run which is planned meanwhile ends by then."""
        if time == FOREVER:
            return None
        table = self._state.table
        barrier = mark(time, time + 1, table.slot_at(time).free & ~table.guards)
        # The run is told that it gives way to the lease whose booking begins nearest to then.
        barrier.lease_id = min(self._bookings, key=lambda booking: abs(booking.start - time)).lease_id
        table.add(barrier)
        return barrier


def _copy_of(booking: Booking, end: int, pinned: bool) -> Booking:
    return Booking(booking.lease_id, booking.start, end, booking.demand, placement=booking.placement, pinned=pinned)


def _room_of(lease: Lease) -> list[tuple[int, int, Placement]]:
    bookings = [run.booking for run in (lease.run, *lease.later_runs) if run]
    return [(booking.start, booking.end, booking.placement) for booking in bookings]
