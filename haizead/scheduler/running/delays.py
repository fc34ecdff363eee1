"""Plans a run again when the hosts have not kept up with it."""

from functools import partial

from haizead.model.booking import FOREVER
from haizead.model.lease import Lease, Run
from haizead.scheduler.planning.deadlines import DeadlinePlanner
from haizead.scheduler.planning.fitter import Fitter
from haizead.scheduler.planning.occupancy import Occupancy
from haizead.scheduler.planning.plan import Plan
from haizead.scheduler.running.exits import Exits


class Delays:
    def __init__(
        self, plan: Plan, occupancy: Occupancy, exits: Exits, fitter: Fitter, deadlines: DeadlinePlanner
    ) -> None:
        self._plan = plan
        self._occupancy = occupancy
        self._exits = exits
        self._fitter = fitter
        self._deadlines = deadlines

    def postpone(self, lease: Lease, run: Run) -> bool:
        """A run that has missed its whole period keeps its hosts, which may have its image or its saved VMs."""
        late = self._plan.now - run.booking.start
        if postponed := self._plan.outranking_queue(partial(self._fitter.restart_at, lease, run, self._plan.now, 0)):
            lease.late_by += 0 if lease.request.kind == "deadline" else late
            self._plan.register(lease, run)
        return postponed

    def move_to_empty_hosts(self, run: Run) -> bool:
        plan = self._plan
        if run.booking.pinned or run.steps or self._occupancy.is_clearing(plan.now):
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
        finish = partial(fitter.stretch, lease, run, FOREVER)
        may_be_cut = fitter.can_suspend(lease, run) or run.ending == "requeue"
        if (run.ending == "finish" and plan.outranking_queue(finish)) or (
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
