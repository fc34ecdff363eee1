"""Finds room for a new deadline lease, disturbing others as little as it can."""

from collections.abc import Callable

from haizead.model.lease import Lease
from haizead.scheduler.planning.booker import Booker
from haizead.scheduler.planning.deadlines import DeadlinePlanner, is_begun, latest_start
from haizead.scheduler.planning.plan import Plan

MAX_REORDERED = 64


class DeadlineAdmission:
    def __init__(
        self, plan: Plan, planner: DeadlinePlanner, booker: Booker, first_room: Callable[[Lease, int], int | None]
    ) -> None:
        """`first_room` gives the first start from some time that has room once best-effort leases give way."""
        self._plan = plan
        self._planner = planner
        self._booker = booker
        self._first_room = first_room

    def book(self, lease: Lease, preempt: bool) -> bool:
        """Gives the lease its runs, or fails and changes nothing."""
        plan, planner, last = self._plan, self._planner, latest_start(lease)
        first = max(lease.request.start or 0, plan.now + plan.settings.boot_time)
        if first > last:
            return False
        is_tight = last + lease.work - first <= plan.settings.slack_threshold * lease.work
        if is_tight and self._book_at(lease, first, preempt):
            return True
        if plan.outranking_queue(lambda: planner.book_tail(lease)):
            return True
        if self._running_leases_leave_room(lease) and plan.outranking_queue(
            lambda: self._reorder(lease, first), at_once=True
        ):
            return True
        if preempt:
            # At its latest start the fewest of the leases that are running now are still in the way.
            room = self._first_room(lease, first) if plan.preemptible else None
            starts = [start for start in dict.fromkeys([room, last]) if start is not None and start <= last]
            if any(self._book_at(lease, start, preempt) for start in starts if start != first or not is_tight):
                return True
        in_pieces = plan.overheads.suspendable(lease)
        return in_pieces and plan.outranking_queue(lambda: planner.book_tail(lease, in_pieces=True))

    def _book_at(self, lease: Lease, start: int, preempt: bool) -> bool:
        run = self._booker.run_for(lease, start)
        if booked := self._booker.book(lease, run, preempt):
            self._plan.journal.set(lease, "run", run)
            self._plan.journal.set(lease, "runs", [*lease.runs, run])
        return booked

    def _running_leases_leave_room(self, lease: Lease) -> bool:
        """If they do not by its latest start, no new order of the others can help."""
        plan, last = self._plan, latest_start(lease) - self._plan.settings.boot_time
        held = sum(booking.demand.total for booking in plan.table.begun if booking.end > last)
        guards = plan.site.guards
        return ((plan.site.capacity | guards) - held - lease.demand.total) & guards == guards

    def _reorder(self, lease: Lease, first: int) -> bool:
        """Books the newcomer and the leases in its window afresh, the most urgent first."""
        plan = self._plan
        assert lease.request.deadline is not None
        held = plan.table.overlapping(first - plan.settings.boot_time, lease.request.deadline)
        others = {
            other.id: other
            for booking in held
            if (other := plan.leases.get(booking.lease_id)) and other.request.kind == "deadline"
            if other.run
            and (booking is not other.run.booking or not is_begun(other.run))
            and other.run.booking in plan.table
        }
        movable = sorted(others.values(), key=latest_start)[-MAX_REORDERED:]
        if not movable or not plan.effort.allows_more():
            return False

        def book(other: Lease) -> bool:
            return plan.effort.allows_more() and self._planner.book_tail(other)

        with plan.journal.trial() as trial:
            for other in movable:
                self._planner.lift(other)
            if self._planner.book_tails(sorted([lease, *movable], key=_by_latest_start), book):
                return False
            plan.journal.set(plan, "queue_may_move", True)
            trial.keep()
        return True


def _by_latest_start(lease: Lease) -> tuple[int, int]:
    return latest_start(lease), lease.id
