"""Plans a run again when the hosts have not kept up with it."""

from functools import partial

from haizead.model.booking import FOREVER, hosts_of
from haizead.model.lease import Lease, Run
from haizead.scheduler.planning.deadlines import DeadlinePlanner
from haizead.scheduler.planning.fitter import Fitter
from haizead.scheduler.planning.occupancy import Occupancy
from haizead.scheduler.planning.plan import Plan
from haizead.scheduler.running.exits import Exits
from haizead.scheduler.running.knock_on import KnockOn, was_delayed_before


class Delays:
    def __init__(
        self, plan: Plan, occupancy: Occupancy, exits: Exits, fitter: Fitter, deadlines: DeadlinePlanner
    ) -> None:
        self._plan = plan
        self._occupancy = occupancy
        self._exits = exits
        self._fitter = fitter
        self._deadlines = deadlines
        self._knock_on = KnockOn(plan, deadlines)

    def postpone(self, lease: Lease, run: Run, is_held_up: bool) -> bool:
        """A run that has missed its whole period keeps its hosts, which may have its image or its saved VMs."""
        plan, late = self._plan, self._plan.now - run.booking.start
        is_stuck = self._occupancy.overdue_hosts(failing_only=True) & hosts_of(run.booking.placement)
        if is_held_up and (is_stuck or not was_delayed_before(lease)):
            return False  # other hosts may be had sooner
        self._deadlines.drop_later_runs(lease)
        restart = partial(self._fitter.restart_at, lease, run, plan.now, 0)
        end = plan.now + plan.overheads.hold_lengths(lease)[0]
        if not plan.outranking_queue(restart) and not self._knock_on.making_way(lease, run, end, restart):
            return False
        plan.register(lease, run)
        if lease.request.kind == "deadline":
            self._deadlines.mend(lease)
        else:
            lease.late_by += late
        return True

    def move_to_empty_hosts(self, run: Run) -> bool:
        plan = self._plan
        if run.booking.pinned or run.steps or self._exits.lateness.may_clear_at_once():
            return False

        def move() -> bool:
            with plan.journal.trial() as trial:
                plan.table.remove(run.booking)
                if placed := plan.placer.place(run.booking, self._occupancy.overdue_hosts()):
                    trial.keep()
            return placed

        return plan.outranking_queue(move)

    def keep_work(self, lease: Lease, run: Run) -> bool:
        """Moves the end of a run that did not start as planned, as far as it can. False if the run is given up."""
        plan, fitter = self._plan, self._fitter
        self._deadlines.drop_later_runs(lease)
        may_be_cut = fitter.can_suspend(lease, run) or run.ending == "requeue"
        # A deadline lease that is too late for any of a piece's work goes for the whole instead.
        is_spoilt = lease.request.kind == "deadline" and run.ending != "finish" and plan.now >= run.end
        if ((run.ending == "finish" or is_spoilt) and self._finish(lease, run)) or (
            may_be_cut and fitter.stretch(lease, run, plan.now + 1)
        ):
            self._occupancy.overdue.pop(run, None)
            plan.queue_may_move = True
            plan.register(lease, run)
        elif fitter.can_suspend(lease, run):
            fitter.suspend_at_once(lease, run)
        elif lease.request.kind == "immediate" and plan.now < run.end:
            lease.remark("Its hosts are promised to another lease, so it keeps its end.")
        else:
            self._exits.give_up(lease, run, "It started too late to finish before its hosts were needed.")
            return False
        if lease.request.kind == "deadline":
            self._deadlines.mend(lease)
        return True

    def _finish(self, lease: Lease, run: Run) -> bool:
        finish, end = partial(self._fitter.stretch, lease, run, FOREVER), self._fitter.finishing_time(lease, run)
        return self._plan.outranking_queue(finish) or self._knock_on.making_way(lease, run, end, finish)
