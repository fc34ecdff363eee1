"""Finds room for a new deadline lease, disturbing others as little as it can."""

from functools import partial

from haizead.model.lease import Lease
from haizead.scheduler.placement.placer import Placer
from haizead.scheduler.planning.deadline_planner import DeadlinePlanner, latest_start
from haizead.scheduler.planning.displacing import displacing_queue
from haizead.scheduler.planning.promise_booker import PromiseBooker
from haizead.scheduler.planning.start_finder import StartFinder
from haizead.scheduler.state.component import Component

MAX_REORDERED = 64


class DeadlineSearch(Component):
    _placer: Placer
    _deadlines: DeadlinePlanner
    _booker: PromiseBooker
    _start_finder: StartFinder

    def book(self, lease: Lease, preempt: bool) -> bool:
        """Gives the lease its runs, or fails and changes nothing."""
        state, planner, last = self._state, self._deadlines, latest_start(lease)
        first = max(lease.request.start or 0, state.first_start)
        if first > last:
            return False
        is_tight = last + lease.work - first <= state.settings.slack_threshold * lease.work
        if is_tight and self._booker.book_at(lease, first, preempt):
            return True
        displacing = partial(displacing_queue, state, self._placer)
        if displacing(lambda: planner.book_tail(lease)):
            return True
        if self._running_leases_leave_room(lease) and displacing(lambda: self._reorder(lease, first), at_once=True):
            return True
        if preempt:
            # At its latest start the fewest of the leases that are running now are still in the way.
            room = self._start_finder.first_room_once_cleared(lease, first) if state.leases.preemptible else None
            starts = [start for start in dict.fromkeys([room, last]) if start is not None and start <= last]
            if any(self._booker.book_at(lease, start, preempt) for start in starts if start != first or not is_tight):
                return True
        return state.overheads.suspendable(lease) and displacing(lambda: planner.book_tail(lease, in_pieces=True))

    def _running_leases_leave_room(self, lease: Lease) -> bool:
        """If they do not by its latest start, no new order of the others can help."""
        state, last = self._state, latest_start(lease) - self._state.settings.boot_time
        held = sum(booking.demand.total for booking in state.table.begun if booking.end > last)
        guards = state.site.guards
        return ((state.site.capacity | guards) - held - lease.demand.total) & guards == guards

    def _reorder(self, lease: Lease, first: int) -> bool:
        """Books the newcomer and the leases in its window afresh, the most urgent first."""
        state = self._state
        assert lease.request.deadline is not None
        held = state.table.overlapping(first - state.settings.boot_time, lease.request.deadline)
        others = {
            other.id: other
            for booking in held
            if (other := state.leases.get(booking.lease_id)) and other.traits.has_deadline
            if (run := other.run) and (booking is not run.booking or not run.is_begun) and run.booking in state.table
        }
        movable = sorted(others.values(), key=latest_start)[-MAX_REORDERED:]
        if not movable or not state.effort.allows_more():
            return False

        def book(other: Lease) -> bool:
            return state.effort.allows_more() and self._deadlines.book_tail(other)

        with state.journal.trial() as trial:
            for other in movable:
                self._deadlines.lift(other)
            urgent_first = sorted([lease, *movable], key=lambda each: (latest_start(each), each.id))
            if self._deadlines.book_tails(urgent_first, book):
                return False
            state.queue.note_room()
            trial.keep()
        return True
