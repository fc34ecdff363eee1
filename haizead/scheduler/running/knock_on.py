"""Passes a run's delay on to the planned runs behind it."""

from collections.abc import Callable
from functools import partial

from haizead.model.booking import hosts_of
from haizead.model.lease import Lease, Run
from haizead.model.risk import overrun
from haizead.scheduler.planning.deadlines import DeadlinePlanner, is_begun, latest_start
from haizead.scheduler.planning.plan import Plan

MAX_MOVED = 64

Rival = tuple[Lease, Run]


class KnockOn:
    """If the late run always gave way, its rest would be booked right behind the others, and slow hosts could keep
    them all from ever finishing. Reservations never wait for it, nor does a deadline that can still be met."""

    def __init__(self, plan: Plan, deadlines: DeadlinePlanner) -> None:
        self._plan = plan
        self._deadlines = deadlines

    def making_way(self, lease: Lease, run: Run, end: int, change: Callable[[], bool]) -> bool:
        """Makes a change that holds the run's hosts until `end`, or fails and changes nothing."""
        rivals = self._rivals(lease, run, end)
        movable = _movable(rivals)
        withdrawn = [pair for pair in rivals if pair[0] not in movable and self._may_delay(lease, run, pair[0])]
        attempt = partial(self._attempt, lease, run, change, withdrawn)
        if not movable and not withdrawn:
            return False
        if self._plan.outranking_queue(partial(attempt, movable)):
            return True
        # They may be hemmed in by the next ones, which then have to move too.
        horizon = max([end, *(other.request.deadline or end for other in movable)])
        gone = [other for other, _ in withdrawn]
        more = [other for other in _movable(self._rivals(lease, run, horizon)) if other not in gone]
        return len(more) > len(movable) and self._plan.outranking_queue(partial(attempt, more))

    def _attempt(
        self, lease: Lease, run: Run, change: Callable[[], bool], withdrawn: list[Rival], movable: list[Lease]
    ) -> bool:
        deadlines = self._deadlines
        late = [other for other in movable if self._may_delay(lease, run, other)]

        def book(other: Lease) -> bool:
            return deadlines.book_tail_somehow(other) or (other in late and deadlines.book_tail(other, in_time=False))

        with self._plan.journal.trial() as trial:
            for other in movable:
                deadlines.lift(other)
            for other, its in withdrawn:
                self._withdraw(other, its, lease)
            # Those that can still be in time choose first.
            in_order = sorted(movable, key=lambda other: (other in late, latest_start(other)))
            if done := change() and all(map(book, in_order)):
                trial.keep()
        return done

    def _may_delay(self, lease: Lease, run: Run, other: Lease) -> bool:
        """A best-effort lease gives way the first time, and to a promise also until its own VMs are up."""
        is_promise = lease.request.kind == "deadline"
        if other.request.kind == "deadline":
            is_late = overrun(other) > 0 or latest_start(other) < self._plan.now
            return is_late and (is_promise or (run.phase == "running" and was_delayed_before(lease)))
        return other.request.kind == "best-effort" and (is_promise or was_delayed_before(lease))

    def _rivals(self, lease: Lease, run: Run, end: int) -> list[Rival]:
        """The planned runs of other leases that want the same hosts or quota by then, the soonest first."""
        plan, found = self._plan, []
        start, hosts = max(plan.now, run.booking.end), hosts_of(run.booking.placement)
        for held in plan.table.overlapping(start, end) if start < end else ():
            other = plan.leases.get(held.lease_id)
            if not other or not other.run or other is lease:
                continue
            if hosts_of(held.placement) & hosts or (lease.demand.quota and other.demand.quota):
                runs = other.run, *other.later_runs
                found += [(other, its) for its in runs if its.booking is held and its.phase == "planned"]
        return sorted(found, key=lambda pair: (pair[1].start, pair[0].id))

    def _withdraw(self, lease: Lease, run: Run, blocker: Lease) -> None:
        plan = self._plan
        plan.rouse(lease)
        self._deadlines.drop_later_runs(lease)
        plan.release(run.booking)
        plan.journal.set(run, "ending", "withdraw")
        plan.journal.set(run, "blocker", blocker.id)


def was_delayed_before(lease: Lease) -> bool:
    return any(run.started is None or run.started > run.start for run in lease.runs[:-1])


def _movable(rivals: list[Rival]) -> list[Lease]:
    leases = (other for other, its in rivals if other.request.kind == "deadline" and not is_begun(its))
    return list(dict.fromkeys(leases))[:MAX_MOVED]
