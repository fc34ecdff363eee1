"""Goes through the queue when run times are predicted."""

from collections import deque
from dataclasses import replace
from operator import attrgetter

from haizead.model.booking import FOREVER, Booking
from haizead.model.lease import Lease
from haizead.model.run import Run
from haizead.model.settings import UNLIMITED
from haizead.scheduler.placement.placer import Placer
from haizead.scheduler.queueing.backfill import RETRY_PAUSE_S, SHARED_RETRY_PAUSE_S, Backfiller
from haizead.scheduler.queueing.order import reorder_queue
from haizead.scheduler.queueing.predictions import early_ends, predicted_end, predicted_table
from haizead.scheduler.queueing.queue_planner import StartTerms
from haizead.scheduler.queueing.quota_waiters import QuotaWaiters
from haizead.scheduler.state.queue import queue_key
from haizead.scheduler.state.scheduler_state import SchedulerState

MOST_FUTURE_BOOKINGS = 32  # since they are all made anew in each pass


class _PredictedPlan:
    """The future bookings of one pass. They are in a copy of the slot table, where they can overlap real runs."""

    def __init__(self, state: SchedulerState) -> None:
        ends = early_ends(state)
        self.table = predicted_table(state, ends)
        self.placer = Placer(state, self.table)
        self.bookings: list[Booking] = []
        self.first_doubt = min(ends.values(), default=FOREVER)  # when a prediction may next prove short

    def admits(self, booking: Booking) -> bool:
        """Adds it, if every future booking can keep its time."""
        table = self.table
        if not table.totals_fit(booking.demand.total, booking.start, booking.end):
            return False
        with table.journal.trial() as trial:
            placed = [each for each in self.bookings if each.placement and each.start < booking.end]
            for each in placed:
                table.remove(each)
            table.add(booking)
            return trial.keep_if(all(map(self.placer.keep_place, placed)))


class PredictiveBackfiller(Backfiller):
    """A lease starts only if the real table has room for all its time. Predictions decide who may pass whom."""

    _plan: _PredictedPlan | None = None
    _has_newcomers: bool = False
    _link_until: int = FOREVER  # from when a lease with a future booking needs the link

    def try_new_lease(self, lease: Lease) -> None:
        self._save()
        self._has_newcomers = True

    def next_wakeup(self) -> int:
        state = self._state
        if state.queue.may_move or self._untried or self._has_newcomers:
            return state.now + state.occupancy.is_clearing(state.now)
        return self._next_due if state.queue.waiting else FOREVER

    def run_pass(self, most_leases: int) -> None:
        state = self._state
        if state.occupancy.overdue and state.occupancy.is_clearing(state.now):
            return
        self._save()
        is_stale = self._plan and self._plan.table.present.start < state.now
        is_due = self._next_due <= state.now or (self._has_newcomers and not self._untried)
        if state.queue.may_move or is_due or (self._untried and not self._plan and self._booked):
            self._start_over()
        elif is_stale and self._plan:
            self._plan.table.advance(state.now)
        state.journal.on_undo(self._forget_plan)
        while self._untried and most_leases:
            if not self._bookings_left and self._unsorted:
                self._untried, self._unsorted = deque(sorted(self._untried, key=attrgetter("work_expected"))), False
            lease = self._untried.popleft()
            if self._bookings_left:
                most_leases -= 1
                if lease.waiting:
                    self._start_or_keep_room(lease)
            elif self._has_chance(lease):
                most_leases -= 1
                self._pass_the_queue(lease, StartTerms(link_until=self._link_until))
        if not self._untried:
            self._plan = None

    def _forget_plan(self) -> None:
        """The copy is in no journal, so a pass that is undone begins again."""
        self._plan = None

    def _start_over(self) -> None:
        state = self._state
        for lease in list(state.queue.future_booked.values()):  # from before a restart with other settings
            state.queue.drop_future_booking(lease)
        self._bookings_left = min(state.settings.future_bookings, MOST_FUTURE_BOOKINGS)
        if "queue_order" in state.policies.roles:
            self._bookings_left = min(self._bookings_left, max(1, reorder_queue(state)))
            self._starts_left = state.policies.depth() or UNLIMITED
        early = state.queue.room_came_early
        adjustable = [each for each in state.leases.adjustable.values() if early or each.request.kind != "deadline"]
        state.queue.begin_pass()
        self._unadjusted = sorted(adjustable, key=queue_key, reverse=True)
        self._untried, self._unsorted = deque(state.queue.waiting), state.settings.backfill_order == "shortest"
        self._quota_waiters, self._plan, self._booked = QuotaWaiters(state), None, 0
        self._has_newcomers, self._next_due, self._link_until = False, FOREVER, FOREVER
        self._adjust_those_before((FOREVER, 0))

    def _has_chance(self, lease: Lease) -> bool:
        table = self._state.table
        return (table.present.free - lease.demand.total) & table.guards == table.guards and lease.waiting

    def _start_or_keep_room(self, lease: Lease) -> None:
        """One that waits for a quota has its room beyond the usual number of future bookings."""
        state, planner = self._state, self._queue_planner
        if state.site.projects.budgets and planner.why_unfunded(lease):
            return
        state.effort.renew()
        lacking = self._quota_waiters.lacking(lease, planner.ready_time(lease)) if lease.demand.quota else set()
        if self._quota_waiters.must_yield(lease, lacking):
            return
        terms = StartTerms(repack=not self._booked, link_until=self._link_until)
        if self._pass_the_queue(lease, terms) or planner.is_cut_off(lease):
            return
        if lease.disks_key and self.waits_for_hosts(lease):
            return  # the copy knows nothing of the room for disks
        self._plan = plan = self._plan or _PredictedPlan(state)
        (full, least), after = state.overheads.hold_lengths(lease), self._not_before(lease)
        booking = Booking(lease.id, after, after + least, lease.demand)
        if planner.stays_put(lease):
            booking.placement, booking.pinned = lease.saved, True
        if not plan.placer.book_earliest(booking, longest=full):
            return
        due = planner.due_time(lease, booking.start)
        if due <= state.now and due < booking.start:  # its image or its saved VMs must be on their way
            plan.table.remove(booking)
            if self._pass_the_queue(lease, terms._replace(booked_start=booking.start)):
                return
            plan.table.add(booking)
        plan.table.shorten(booking, booking.start + full - lease.work_left + lease.work_expected)
        plan.bookings.append(booking)
        self._booked, self._bookings_left = self._booked + 1, self._bookings_left - (not lacking)
        self._quota_waiters.join(lacking)
        self._next_due = min(self._next_due, plan.first_doubt, due if due > state.now + 1 else self._retry_at(lease))
        self._link_until = min(self._link_until, due if planner.needs_link(lease) else FOREVER)

    def _retry_at(self, lease: Lease) -> int:
        """For a lease that could not start although the copy has room for it."""
        pause = RETRY_PAUSE_S if lease.demand.whole_hosts else SHARED_RETRY_PAUSE_S
        return min(self._state.table.present.next.start, self._state.now + pause)

    def _pass_the_queue(self, lease: Lease, terms: StartTerms) -> bool:
        """Starts it, unless by the predictions that would delay a lease with a future booking."""
        state, plan = self._state, self._plan
        if plan and not self._may_fit_before_the_booked(lease, plan, terms):
            return False
        with state.journal.trial() as trial:
            run = self._queue_planner.start(lease, terms)
            if not run or not trial.keep_if(not plan or plan.admits(self._as_predicted(lease, run))):
                return False
        if plan:
            self._next_due = min(self._next_due, predicted_end(state, lease, run))
        self._launch(lease, run)
        return True

    def _may_fit_before_the_booked(self, lease: Lease, plan: _PredictedPlan, terms: StartTerms) -> bool:
        """A quick test, for the usual lease that starts at once and in one piece."""
        state = self._state
        if terms.booked_start or lease.saved or lease.request.image or state.overheads.suspendable(lease):
            return True
        return plan.table.totals_fit(lease.demand.total, state.now, state.now + lease.work_expected)

    def _as_predicted(self, lease: Lease, run: Run) -> Booking:
        return replace(run.booking, end=predicted_end(self._state, lease, run), pinned=True)
