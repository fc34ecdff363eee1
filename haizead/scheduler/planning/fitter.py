"""Fits a lease's work, with what comes before and after it, into the time that it has hosts for."""

from haizead.model.booking import FOREVER, hosts_of
from haizead.model.lease import Ending, Lease, Run, Step, StepKind
from haizead.scheduler.planning.overheads import Round
from haizead.scheduler.planning.plan import Plan
from haizead.scheduler.planning.save_space import has_save_space


class Fitter:
    """Methods that can fail may leave changes behind, so they are called within a trial."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._table = plan.table
        self._journal = plan.journal
        self._overheads = plan.overheads

    def migrate(self, lease: Lease, run: Run, after: int, by: int | None = None) -> int:
        """Books the moves that bring a suspended lease to the run's hosts, and returns when they end, or FOREVER.

        They are as late as will do to end `by` then, and otherwise as early as they can be.
        """
        plan = self._plan
        rounds = self._overheads.moves(lease, run.booking.placement)
        if not rounds:
            return plan.now
        if not has_save_space(plan, lease, run.booking.placement):
            return FOREVER
        hosts = hosts_of(tuple(share for each in rounds for share in each.placement + each.source))
        length = sum(each.seconds for each in rounds)
        start = None if by is None else plan.network.latest(hosts, after, by, length)
        if start is None:
            start = plan.network.earliest(hosts, after, length)
        run.steps = _steps("migrate", start, rounds)
        plan.network.take(run, start, run.steps[-1].end, hosts)
        return run.steps[-1].end

    def open(self, lease: Lease, run: Run) -> None:
        """Plans the boot or resume at the start of the run's booking, and so the start of its work."""
        plan, booking = self._plan, run.booking
        if not run.resumes:
            self._journal.set(run, "start", booking.start + plan.settings.boot_time)
            return
        rounds = self._overheads.rounds("resume", lease.demand, booking.placement)
        hosts = self._overheads.turn_hosts(lease.demand, booking.placement)
        plan.disks.release((run, "resume"))
        plan.disks.release((run, "suspend"))
        start = plan.disks.earliest(hosts, booking.start, sum(each.seconds for each in rounds))
        steps = _steps("resume", start, rounds)
        plan.disks.take((run, "resume"), start, steps[-1].end, hosts)
        self._journal.set(run, "steps", run.steps_of("migrate") + steps)
        self._journal.set(run, "start", steps[-1].end)

    def can_suspend(self, lease: Lease, run: Run) -> bool:
        return self._overheads.suspendable(lease) and has_save_space(self._plan, lease, run.booking.placement)

    def finishing_time(self, lease: Lease, run: Run) -> int:
        """When the hosts would be free again if nothing cut the run short."""
        return _work_start(run) + lease.work_left + self._overheads.shutdown(lease.demand)

    def lengthen(self, run: Run, least_end: int, end: int, repack: bool = True) -> bool:
        """Holds the run's hosts for as long as they can be had, from `least_end` up to `end`."""
        booking, placer = run.booking, self._plan.placer
        if booking in self._table and booking.end >= self._plan.now:
            self._table.shorten(booking, end)
            return placer.extend(booking, least_end, end, repack)
        if booking in self._table:
            self._table.remove(booking)
        self._journal.set(booking, "end", end)
        return placer.place_longest(booking, least_end, True, repack)

    def close(self, lease: Lease, run: Run, preempted: bool = False) -> bool:
        """Plans the run's end within its booking: it finishes if it can, and else suspends.

        A `preempted` run is cut however little it has done, and loses its work if it cannot be suspended.
        """
        limit, shutdown = run.booking.end, self._overheads.shutdown(lease.demand)
        finish = _work_start(run) + lease.work_left
        if finish + shutdown <= limit:
            self._end(lease, run, "finish", finish, finish + shutdown)
            return True
        if self.can_suspend(lease, run):
            if self._suspend_by(lease, run, limit, preempted):
                return True
            if run.resumes or run.started is not None or run.phase == "planned":
                return False
        # VMs that are still booting have no work to lose.
        if preempted and limit - shutdown >= max(self._plan.now, _work_start(run)):
            self._end(lease, run, "requeue", limit - shutdown, limit)
            return True
        return False

    def fit(self, lease: Lease, run: Run, cut_short: bool) -> bool:
        """Plans a new run within its booking, whose length was an estimate unless something has `cut_short` it."""
        self.open(lease, run)
        end = self.finishing_time(lease, run)
        underestimated = not cut_short and end > run.booking.end
        return (not underestimated or self.lengthen(run, run.booking.end, end)) and self.close(lease, run)

    def stretch(self, lease: Lease, run: Run, least_end: int, repack: bool = True) -> bool:
        """Gives the run as much as it can have of the time that it needs, if that takes it to `least_end`."""
        end = self.finishing_time(lease, run)
        with self._journal.trial() as trial:
            if done := self.lengthen(run, min(least_end, end), end, repack) and self.close(lease, run, preempted=True):
                trial.keep()
        return done

    def regrow(self, lease: Lease, run: Run, repack: bool) -> bool:
        """Puts off or calls off the suspend or requeue of a run, if room has come back."""
        old_end = run.end
        with self._journal.trial() as trial:
            if grown := self.stretch(lease, run, run.booking.end + 1, repack) and run.end > old_end:
                trial.keep()
        return grown

    def bring_forward(self, lease: Lease, run: Run) -> bool:
        """Starts a planned run as soon as what it needs is on its hosts, if those have come free."""
        plan, booking = self._plan, run.booking
        ready = max([plan.now, *(step.ended or step.end for step in run.steps_of("transfer", "migrate"))])
        if ready >= booking.start or booking not in self._table:
            return False
        if self._table.totals_fit_until(lease.demand.total, ready, booking.start) < booking.start:
            return False
        old_start = run.start
        with self._journal.trial() as trial:
            if moved := self.restart_at(lease, run, ready, booking.end) and run.start < old_start:
                trial.keep()
        return moved

    def restart_at(self, lease: Lease, run: Run, start: int, least_end: int) -> bool:
        """Moves a planned run in time, on the hosts that it has."""
        with self._journal.trial() as trial:
            self._table.remove(run.booking)
            run.booking.start = start
            self.open(lease, run)
            end = self.finishing_time(lease, run)
            if moved := self.lengthen(run, min(max(least_end, start + 1), end), end) and self.close(lease, run):
                trial.keep()
        return moved

    def suspend_at_once(self, lease: Lease, run: Run) -> None:
        """For a run that is too late for any plan: it saves its work, out of turn and past its booking."""
        now = self._plan.now
        steps = _steps("suspend", now, self._overheads.rounds("suspend", lease.demand, run.booking.placement))
        self._plan.disks.release((run, "suspend"))
        run.ending, run.end = "suspend", now
        run.steps = run.steps_of("transfer", "migrate", "resume") + steps

    def retake_turns(self, run: Run) -> None:
        """Books the turns of a restored run."""
        plan = self._plan
        for kind in ("resume", "suspend"):
            if steps := [step for step in run.steps if step.kind == kind]:
                hosts = self._overheads.turn_hosts(run.booking.demand, run.booking.placement)
                plan.disks.take((run, kind), steps[0].start, steps[-1].end, hosts)
        if (moves := run.steps_of("migrate")) and moves[-1].ended is None:
            hosts = hosts_of(tuple(share for step in moves for share in step.placement + step.source))
            plan.network.take(run, moves[0].start, moves[-1].end, hosts)

    def release_turns(self, run: Run) -> None:
        self._plan.disks.release((run, "resume"))
        self._plan.disks.release((run, "suspend"))
        self._plan.network.release(run)

    def note_blocker(self, run: Run, limit: int) -> None:
        """Names the lease that takes over at `limit`: a promised one rather than one from the queue."""
        slot, leases = self._table.slot_at(limit), self._plan.leases
        ids = [booking.lease_id for booking in slot.starting] if slot.start == limit else []
        if ids and run.blocker not in ids:
            blocker = min(ids, key=lambda key: (key in leases and leases[key].request.kind == "best-effort", key))
            self._journal.set(run, "blocker", blocker)

    def _suspend_by(self, lease: Lease, run: Run, limit: int, preempted: bool) -> bool:
        plan, booking, overheads = self._plan, run.booking, self._overheads
        length = overheads.pause_seconds("suspend", lease.demand, booking.placement)
        least_work = 0
        if not preempted or run.phase == "planned":
            resumes = run.steps_of("resume")
            least_work = overheads.least_work(run.start - (resumes[0].start if resumes else booking.start) + length)
        began = _work_start(run)
        hosts = overheads.turn_hosts(lease.demand, booking.placement)
        plan.disks.release((run, "suspend"))
        # A lease is not suspended with nothing left to do.
        by = min(limit, began + lease.work_left - 1 + length)
        start = plan.disks.latest(hosts, max(plan.now, began + least_work), by, length)
        if start is None:
            return False
        steps = _steps("suspend", start, overheads.rounds("suspend", lease.demand, booking.placement))
        self._end(lease, run, "suspend", start, start + length, steps)
        plan.disks.take((run, "suspend"), start, start + length, hosts)
        return True

    def _end(
        self, lease: Lease, run: Run, ending: Ending, work_end: int, hold_end: int, steps: tuple[Step, ...] = ()
    ) -> None:
        journal, plan = self._journal, self._plan
        if run.ending == "suspend":
            plan.disks.release((run, "suspend"))
            journal.set(run, "steps", run.steps_of("transfer", "migrate", "resume"))
        if ending == "finish":
            journal.set(run, "blocker", None)
        else:
            self.note_blocker(run, run.booking.end)
            journal.set(run, "steps", run.steps + steps)
        journal.set(run, "ending", ending)
        journal.set(run, "end", work_end)
        self._table.shorten(run.booking, hold_end)
        if lease.run is run:
            plan.rouse(lease)


def _work_start(run: Run) -> int:
    return run.start if run.started is None else run.started


def _steps(kind: StepKind, start: int, rounds: list[Round]) -> tuple[Step, ...]:
    steps = []
    for seconds, placement, source in rounds:
        steps.append(Step(kind, start, start + seconds, placement, source))
        start += seconds
    return tuple(steps)
