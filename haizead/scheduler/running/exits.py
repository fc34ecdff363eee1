"""Takes runs off their hosts, and sends their leases on: to their end, or back to the queue."""

from dataclasses import replace

from haizead.model.booking import FOREVER, Booking, hosts_of
from haizead.model.lease import Lease, Run
from haizead.model.settings import UNLIMITED
from haizead.model.states import FINAL, State
from haizead.scheduler.planning.agenda import ENDS, STARTS
from haizead.scheduler.planning.deadlines import DeadlinePlanner, latest_start
from haizead.scheduler.planning.fitter import Fitter
from haizead.scheduler.planning.occupancy import Occupancy
from haizead.scheduler.planning.plan import Plan
from haizead.scheduler.planning.staging import Stager
from haizead.scheduler.running.errands import Errands
from haizead.scheduler.running.lateness import Lateness
from haizead.scheduler.running.pacer import Pacer


class Exits:
    def __init__(
        self,
        plan: Plan,
        occupancy: Occupancy,
        errands: Errands,
        pacer: Pacer,
        fitter: Fitter,
        stager: Stager,
        deadlines: DeadlinePlanner,
    ) -> None:
        self._deadlines = deadlines
        self._plan = plan
        self._occupancy = occupancy
        self._errands = errands
        self._pacer = pacer
        self._fitter = fitter
        self._stager = stager
        self.held_up: dict[int, Lease] = {}  # due to start, but their hosts are not empty yet
        self.lateness = Lateness(plan, occupancy, self.held_up)

    def end(self, lease: Lease, state: State, reason: str = "") -> None:
        """Ends the lease ahead of its plan. Its room is free as soon as its VMs can be gone."""
        plan = self._plan
        plan.touch(lease)
        run = lease.run or self._leave_queue(lease)
        lease.become(state, plan.now, reason)
        if run:
            self._cut_off(lease, run)
        else:
            del plan.leases[lease.id]

    def give_up(self, lease: Lease, run: Run | None, reason: str, lose_work: bool = True) -> None:
        """Sends a lease back to the queue, or to be booked again for its deadline. Others cannot wait, and fail."""
        if lease.request.kind not in ("best-effort", "deadline"):
            self.end(lease, "failed", reason)
            return
        self._plan.touch(lease)
        run = run or self._leave_queue(lease)
        assert run
        lease.reason = reason
        if lose_work:
            lease.lose_work()
        else:
            run.ending = "withdraw"
        self._cut_off(lease, run)

    def start_over(self, lease: Lease, run: Run, reason: str) -> None:
        """Clears away a boot that cannot be finished, so that the lease can try other hosts."""
        self._plan.touch(lease)
        lease.reason, run.ending = reason, "withdraw"
        self._cut_off(lease, run)

    def stop(self, lease: Lease, run: Run) -> None:
        if run.phase == "stopping":
            return
        plan, now = self._plan, self._plan.now
        if run.occupied is not None and run.ended is None:
            run.ended = now
        run.phase, run.failures = "stopping", 0
        if lease.pace:
            lease.pace.change(now, 0)
        if lease.later_runs and not (run.ending == "requeue" and lease.state not in FINAL):
            self._deadlines.drop_later_runs(lease)
        if run.steps:
            self._drop_unbegun_steps(run)
        self.held_up.pop(lease.id, None)
        if run.occupied is None:
            plan.release(run.booking)
        elif run.booking not in plan.table:
            run.booking.end = min(run.booking.end, now)
        elif run.booking.end > now:
            step = run.next_step
            busy_until = step.end if step else run.start if run.up is None else now
            # VMs that never got to work have nothing to shut down cleanly.
            gone = max(now, busy_until) + (0 if run.started is None else plan.overheads.shutdown(lease.demand))
            plan.queue_may_move |= gone < run.booking.end
            plan.table.shorten(run.booking, gone)
        self.pursue_stop(lease, run)

    def pursue_stop(self, lease: Lease, run: Run) -> None:
        """A step that is under way is seen through first, so that it is known where the VMs are."""
        plan, now = self._plan, self._plan.now
        if run.occupied is not None and (hold_end := self.watch_hold(run)) != FOREVER:
            plan.agenda.set(lease.id, hold_end, ENDS)
        else:
            plan.agenda.clear(lease.id)
        if run.steps and (step := run.next_step):
            self._errands.ask_step(lease, run, step, now)
        elif run.occupied is not None:
            self._errands.ask("stop", lease, run, run.booking.end, lease.saved)
        elif lease.saved and (run.lost or lease.state in FINAL):
            self._errands.ask("stop", lease, run, now, lease.saved)
        else:
            self.vacate(lease, run, now)

    def watch_hold(self, run: Run) -> int:
        """When the booking of a run that is on its hosts ends. Once it has, the run is overdue, and this FOREVER."""
        plan = self._plan
        if plan.now < run.booking.end and run.booking in plan.table:
            return run.booking.end
        plan.release(run.booking)
        self._occupancy.overdue.setdefault(run, plan.now)
        return FOREVER

    def vacate(self, lease: Lease, run: Run, time: int) -> None:
        plan = self._plan
        plan.room_came_early |= run.booking.end > plan.now or run.ended is None or run.ended < run.end
        plan.queue_may_move = True
        plan.release(run.booking)
        plan.agenda.clear(lease.id)
        plan.unregister(lease)
        self._occupancy.leave(run)
        run.phase, run.vacated, lease.run = "over", time, None
        if lease.pace:
            lease.pace.change(plan.now, 0)
            self._pacer.review()
        if plan.past_use and run.occupied is not None and lease.demand.total:
            plan.past_use.add(lease.request.project, plan.site.dominant_share(lease.demand.total), run.occupied, time)
        if run.steps:
            self._drop_unbegun_steps(run)
        if lease.request.image and not lease.saved:
            self._stager.trim(hosts_of(run.booking.placement))
        if run.occupied is None and not run.steps:
            lease.runs.pop()
        self._send_on(lease, run, time)
        if self.held_up and run.occupied is not None:
            self.wake_the_held_up()

    def wake_the_held_up(self) -> None:
        for lease_id in self.held_up:
            self._plan.agenda.set(lease_id, self._plan.now, STARTS)

    def call_off_transfer(self, lease: Lease, run: Run) -> None:
        """For a run that has lost its hosts. The outcome of a transfer that is under way will be ignored."""
        if (step := run.next_step) and step.began is not None:
            step.ended, step.failed, run.failures = self._plan.now, True, 0
            self._errands.in_hand.pop(lease.id, None)

    def _cut_off(self, lease: Lease, run: Run) -> None:
        self.stop(lease, run)
        self.lateness.review(lease)

    def _drop_unbegun_steps(self, run: Run) -> None:
        run.steps = tuple(step for step in run.steps if step.began is not None)
        if not run.next_step:
            self._fitter.release_turns(run)
            self._stager.release(run)

    def _send_on(self, lease: Lease, run: Run, time: int) -> None:
        plan = self._plan
        if lease.state not in FINAL and lease.request.kind == "deadline" and (run.lost or run.ending != "finish"):
            self._go_on_to_deadline(lease)
            return
        if lease.later_runs:
            self._deadlines.drop_later_runs(lease)
        if lease.state not in FINAL:
            if run.ending == "withdraw" and lease.request.kind != "best-effort":
                lease.run = Run(
                    replace(run.booking, end=run.end + plan.overheads.shutdown(lease.demand)), run.start, run.end
                )
                lease.runs.append(lease.run)
                plan.rouse(lease)
                return
            if run.lost or run.ending != "finish":
                # Conservative backfilling delays nobody for a lease that only borrowed a gap in the queue's bookings.
                blocker = plan.leases.get(run.blocker or 0)
                borrowed = blocker and blocker.request.kind == "best-effort" and not run.lost
                plan.enqueue(lease, lease.reason, displace=not borrowed or plan.settings.future_bookings != UNLIMITED)
                return
            lease.become("done", time, lease.reason)
        del plan.leases[lease.id]

    def _go_on_to_deadline(self, lease: Lease) -> None:
        """Takes up the next run or, if failures have spoilt the plan, one that is still to be booked."""
        plan, later = self._plan, lease.later_runs
        state: State = "suspended" if lease.saved else "scheduled"
        if lease.state != state:
            lease.become(state, plan.now, lease.reason)
        if (
            later
            and later[0].resumes == bool(lease.saved)
            and sum(run.end - run.start for run in later) >= lease.work_left
        ):
            run, lease.later_runs = later[0], later[1:]
        else:
            self._deadlines.drop_later_runs(lease)
            start = max(plan.now, latest_start(lease))
            run = Run(
                Booking(lease.id, plan.now, start + lease.work_left, lease.demand), start, start + lease.work_left
            )
        lease.run = run
        lease.runs.append(run)
        plan.register(lease, run)
        plan.rouse(lease)

    def _leave_queue(self, lease: Lease) -> Run | None:
        """Saved VMs need deleting, which is the job of a run that holds nothing."""
        plan = self._plan
        plan.dequeue(lease)
        plan.queue_may_move = True
        if lease.saved:
            lease.run = Run(Booking(lease.id, plan.now, plan.now, lease.demand, lease.saved), plan.now, plan.now)
            lease.runs.append(lease.run)
        return lease.run
