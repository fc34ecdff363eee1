"""Passes a run's delay on to the planned runs behind it."""

from collections.abc import Callable
from functools import partial

from haizead.model.booking import hosts_of
from haizead.model.lease import Lease
from haizead.model.quotas import needs_network
from haizead.model.risk import overrun
from haizead.model.run import Run
from haizead.scheduler.placement.placer import Placer
from haizead.scheduler.placement.quotas import short_quotas
from haizead.scheduler.planning.deadline_planner import DeadlinePlanner, latest_start
from haizead.scheduler.planning.displacing import displacing_queue
from haizead.scheduler.planning.run_planner import RunPlanner
from haizead.scheduler.state.component import Component

MAX_MOVED = 64

Rival = tuple[Lease, Run]


class DelayPropagation(Component):
    """If the late run always gave way, its rest would be booked right behind the others, and slow hosts could keep
    them all from ever finishing. Reservations never wait for it, nor does a deadline that can still be met."""

    _placer: Placer
    _run_planner: RunPlanner
    _deadlines: DeadlinePlanner

    def making_way(self, lease: Lease, run: Run, end: int, change: Callable[[], bool]) -> bool:
        """Makes a change that holds the run's hosts until `end`, or fails and changes nothing."""
        rivals = self._rivals(lease, run, end)
        movable = _movable(rivals)
        withdrawn = [pair for pair in rivals if pair[0] not in movable and self._may_delay(lease, run, pair[0])]
        attempt = partial(self._attempt, lease, run, change, withdrawn)
        if not movable and not withdrawn:
            return False
        if displacing_queue(self._state, self._placer, partial(attempt, movable)):
            return True
        # They may be hemmed in by the next ones, which then have to move too.
        horizon = max([end, *(other.request.deadline or end for other in movable)])
        gone = [other for other, _ in withdrawn]
        more = [other for other in _movable(self._rivals(lease, run, horizon)) if other not in gone]
        return len(more) > len(movable) and displacing_queue(self._state, self._placer, partial(attempt, more))

    def _attempt(
        self, lease: Lease, run: Run, change: Callable[[], bool], withdrawn: list[Rival], movable: list[Lease]
    ) -> bool:
        deadlines = self._deadlines
        late = [other for other in movable if self._may_delay(lease, run, other)]

        def book(other: Lease) -> bool:
            is_in_time = deadlines.book_tail_whole_or_split(other)
            return is_in_time or (other in late and deadlines.book_tail(other, in_time=False))

        with self._state.journal.trial() as trial:
            for other in movable:
                deadlines.lift(other)
            for other, its in withdrawn:
                deadlines.drop_later_runs(other)
                self._run_planner.withdraw(other, its, lease.id)
            # Those that can still be in time choose first.
            in_order = sorted(movable, key=lambda other: (other in late, latest_start(other)))
            return trial.keep_if(change() and all(map(book, in_order)))

    def _may_delay(self, lease: Lease, run: Run, other: Lease) -> bool:
        """A best-effort lease gives way the first time, and to a promise also until its own VMs are up."""
        is_promise = lease.traits.has_deadline
        if other.traits.has_deadline:
            is_late = overrun(other) > 0 or latest_start(other) < self._state.now
            return is_late and (is_promise or (run.phase == "running" and was_delayed_before(lease)))
        return not other.traits.is_promise and (is_promise or was_delayed_before(lease))

    def _rivals(self, lease: Lease, run: Run, end: int) -> list[Rival]:
        """The planned runs of other leases that want the same hosts, quota or network by then, the soonest first."""
        state, found = self._state, []
        start, hosts = max(state.now, run.booking.end), hosts_of(run.booking.placement)
        if start >= end:
            return []
        quotas = state.site.quotas
        has_quota = lease.demand.quota & quotas.project_fields
        # Most sites have networks to spare, and then those make no rivals.
        lacks_network = quotas.networks and quotas.networks in short_quotas(state.table, lease, start, end)
        for held in state.table.overlapping(start, end):
            other = state.leases.get(held.lease_id)
            if not other or not other.run or other is lease:
                continue
            shares_quota = has_quota and other.demand.quota & quotas.project_fields
            if hosts_of(held.placement) & hosts or shares_quota or (lacks_network and needs_network(other.demand.vms)):
                runs = other.run, *other.later_runs
                found += [(other, its) for its in runs if its.booking is held and its.phase == "planned"]
        return sorted(found, key=lambda pair: (pair[1].start, pair[0].id))


def was_delayed_before(lease: Lease) -> bool:
    return any(run.started is None or run.started > run.start for run in lease.runs[:-1])


def _movable(rivals: list[Rival]) -> list[Lease]:
    leases = (other for other, its in rivals if other.traits.has_deadline and not its.is_begun)
    return list(dict.fromkeys(leases))[:MAX_MOVED]
