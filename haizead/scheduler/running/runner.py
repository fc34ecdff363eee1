"""Carries the plan out: takes each run through its phases."""

from collections.abc import Callable

from haizead.model.actions import Action
from haizead.model.booking import FOREVER, hosts_of, moved
from haizead.model.lease import Lease, Run, Step
from haizead.model.states import State
from haizead.scheduler.planning import reasons
from haizead.scheduler.planning.agenda import ENDS, STARTS
from haizead.scheduler.planning.deadlines import DeadlinePlanner
from haizead.scheduler.planning.fitter import Fitter
from haizead.scheduler.planning.occupancy import Occupancy
from haizead.scheduler.planning.plan import Plan
from haizead.scheduler.planning.staging import Stager
from haizead.scheduler.running.delays import Delays
from haizead.scheduler.running.errands import ATTEMPTS, Errands, retry_pause
from haizead.scheduler.running.exits import Exits
from haizead.scheduler.running.pacer import Pacer

_STATE_DURING: dict[str, State] = {
    "transfer": "preparing", "migrate": "migrating", "resume": "resuming", "suspend": "suspending"
}  # fmt: skip


class Runner:
    def __init__(self, plan: Plan, fitter: Fitter, stager: Stager, deadlines: DeadlinePlanner) -> None:
        self._plan = plan
        self._agenda = plan.agenda
        self._fitter = fitter
        self._stager = stager
        self.errands = Errands()
        self.occupancy = Occupancy(plan.site)
        self.pacer = Pacer(plan, self.occupancy)
        self.exits = Exits(plan, self.occupancy, self.errands, self.pacer, fitter, stager, deadlines)
        self._lateness = self.exits.lateness
        self._delays = Delays(plan, self.occupancy, self.exits, fitter, deadlines)
        self.last_chance: Callable[[Lease], bool] = lambda _: False  # to find hosts for a promise that is due
        self.reprieve: Callable[[Lease, Run], bool] = lambda *_: False  # to put off a cut that is due

    def launch(self, lease: Lease, run: Run) -> None:
        self.take_on(lease, run)
        self.run_due()  # its victims go first
        self.attend(lease)

    def take_on(self, lease: Lease, run: Run) -> None:
        """Gives the lease a run whose booking is in the table."""
        plan = self._plan
        plan.touch(lease)
        if lease.run is not run:
            lease.run = run
            lease.runs.append(run)
        if not run.resumes:
            lease.become("scheduled", plan.now)
        plan.register(lease, run)

    def watch(self, lease: Lease) -> None:
        """Picks up a restored run. Whatever action it had in hand is made again."""
        run = lease.run
        assert run
        self._plan.register(lease, run)
        if run.phase == "planned":
            step = run.next_step
            self._agenda.set(lease.id, min(run.booking.start, step.start if step else FOREVER), STARTS)
        else:
            self._agenda.set(lease.id, lease.work_end if run.phase == "running" else 0, ENDS)

    def run_due(self) -> None:
        plan = self._plan
        while plan.agenda.soonest <= plan.now and (lease_id := plan.agenda.pop_due(plan.now)) is not None:
            if lease_id > 0:
                self.attend(plan.leases[lease_id])
            else:
                self._lateness.review(plan.leases[-lease_id])

    def attend(self, lease: Lease) -> None:
        """Does whatever the lease's run needs now, and arranges the next look. Safe to call at any time."""
        run = lease.run
        assert run
        self._plan.touch(lease)
        if run.phase == "planned":
            self._approach(lease, run)
        elif run.phase == "starting":
            self._pursue_start(lease, run)
        elif run.phase == "running":
            self._work(lease, run)
        elif run.phase == "suspending":
            self._pursue_suspend(lease, run)
        else:
            self.exits.pursue_stop(lease, run)
        if lease.hindrance or lease.request.kind != "best-effort":
            self._lateness.review(lease)

    def report(self, action: Action, error: str, time: int) -> None:
        if not self.errands.conclude(action):
            return
        lease = self._plan.leases[action.lease_id]
        run = lease.run
        assert run
        self._plan.touch(lease)
        if error and (action.verb == "stop" or run.phase != "stopping"):
            self._retry(lease, run, action, error)
        elif action.verb == "stop":
            lease.saved = ()
            self.exits.vacate(lease, run, time)
        elif action.verb == "start" and run.phase == "starting":
            run.failures, run.up = 0, time
            self._start_work(lease, run, time)
        else:
            run.failures = 0
            if action.verb != "start":
                self._step_ended(lease, run, run.steps[action.step], time, failed=bool(error))
            self.attend(lease)
        if lease.hindrance or lease.request.kind != "best-effort":
            self._lateness.review(lease)

    def guests_exited(self, lease: Lease) -> None:
        run = lease.run
        if run and run.phase == "running":
            self._plan.touch(lease)
            run.ended, run.ending, run.blocker = self._plan.now, "finish", None
            self.exits.vacate(lease, run, self._plan.now)
        elif lease.state in ("suspending", "suspended", "migrating", "resuming"):
            self.exits.end(lease, "done")

    def guests_vanished(self, lease: Lease) -> None:
        run, reason = lease.run, "Its VMs have gone from their hosts without shutting down."
        if not run or run.phase != "running":
            return
        if sum(each.lost and each.blocker is None for each in lease.runs) + 1 < ATTEMPTS:
            self.exits.give_up(lease, run, reason)
        else:
            self.exits.end(lease, "failed", reason)

    def _approach(self, lease: Lease, run: Run) -> None:
        plan, now, step = self._plan, self._plan.now, run.next_step if run.steps else None
        was_held_up = lease.id in self.exits.held_up
        if was_held_up:
            del self.exits.held_up[lease.id]
        if run.ending == "withdraw":
            self.exits.give_up(lease, run, reasons.gave_way(run), lose_work=False)
        elif now >= run.end and lease.request.kind == "reservation":
            cause = "its image was on its way" if step else "the daemon was not running"
            cause = "its hosts were still occupied" if was_held_up else cause
            self.exits.end(lease, "failed", f"Its whole period passed while {cause}.")
        elif run.booking not in plan.table:
            self._wait_for_room(lease, run)
        elif step and step.kind in ("transfer", "migrate"):
            self._take_step(lease, run, step, run.end)
        elif now >= run.end and not self._delays.postpone(lease, run, was_held_up):
            self.exits.give_up(lease, run, "Its hosts could not be had when it was ready for them.", lose_work=False)
        elif now < run.booking.start:
            self._agenda.set(lease.id, run.booking.start, STARTS)
        elif self.occupancy.enter(run) or (self._delays.move_to_empty_hosts(run) and self.occupancy.enter(run)):
            run.phase, run.occupied = "starting", now
            if lease.pace:
                self.pacer.review()
            if run.booking.pinned and not run.resumes:
                self._stager.note_use(lease, hosts_of(run.booking.placement))
            self._pursue_start(lease, run)
        else:
            self.exits.held_up[lease.id] = lease
            self._agenda.set(lease.id, now + 1 if self._lateness.may_clear_at_once() else run.end, STARTS)
            self._lateness.review(lease)

    def _wait_for_room(self, lease: Lease, run: Run) -> None:
        """A promise that is at risk fails only at its start."""
        now = self._plan.now
        if now >= run.booking.start and self.last_chance(lease):
            return
        if now >= run.start:
            self.exits.end(lease, "failed", "The site no longer had room for it at its start.")
        else:
            self._agenda.set(lease.id, run.booking.start if now < run.booking.start else run.start, STARTS)

    def _take_step(self, lease: Lease, run: Run, step: Step, look_again: int) -> None:
        """The first step of a kind waits for its turn; the turn lasts for the others, so they follow at once."""
        now, state = self._plan.now, _STATE_DURING[step.kind]
        if lease.state == "ready":
            lease.become("scheduled", now, lease.reason)  # it has been moved from hosts that had its image
        if now < step.start and lease.state != state:
            self._agenda.set(lease.id, min(step.start, look_again if look_again > now else FOREVER), STARTS)
            return
        if step.kind == "transfer" and step.began is None and not self._stager.begin(lease, run, step):
            lease.become("ready", now)
            self._approach(lease, run)
            return
        if lease.state != state:
            lease.become(state, now, lease.reason)
        if look_again > now:
            self._agenda.set(lease.id, look_again, ENDS)
        self.errands.ask_step(lease, run, step, now)

    def _step_ended(self, lease: Lease, run: Run, step: Step, time: int, failed: bool = False) -> None:
        step.ended, step.failed = time, failed
        if step.kind == "transfer":
            self._stager.release(run)
        elif step.kind == "migrate" and not any(other.ended is None for other in run.steps_of("migrate")):
            self._plan.network.release(run)
            self._plan.queue_may_move = True
        if failed:
            return
        if step.kind == "migrate":
            lease.saved = moved(lease.saved, step.source, step.placement)
            self._stager.trim(hosts_of(step.source))
        if step.kind == "transfer" or (step.kind == "migrate" and self._plan.settings.migration == "memory+disk"):
            self._stager.note_use(lease, hosts_of(step.placement))
        following = run.next_step
        if run.phase == "stopping" or (following and following.kind == step.kind):
            return
        if step.kind == "resume":
            run.up, lease.saved = time, ()
            lease.become("resumed-ready", time)
        elif step.kind != "suspend":
            lease.become("ready" if step.kind == "transfer" else "suspended", time, lease.reason)

    def _pursue_start(self, lease: Lease, run: Run) -> None:
        now = self._plan.now
        if run.up is not None:
            self._start_work(lease, run, run.up)
        elif now >= run.end and lease.request.kind == "reservation":
            self.exits.end(lease, "failed", "Its VMs had not started when its period ended.")
        elif run.resumes and (step := run.next_step):
            self._take_step(lease, run, step, self.exits.watch_hold(run))
        else:
            assert run.occupied is not None
            look_again = run.end if lease.request.kind == "reservation" else self.exits.watch_hold(run)
            self._agenda.set(lease.id, look_again, ENDS)
            boot_began = now if run.failures else run.occupied
            self.errands.ask("start", lease, run, boot_began + run.start - run.booking.start)

    def _start_work(self, lease: Lease, run: Run, up: int) -> None:
        # A guest goes on booting after its host has started it.
        started = up if run.resumes or up > run.start else run.start
        if started > self._plan.now:
            self._agenda.set(lease.id, started, STARTS)
            return
        run.phase, run.started = "running", started
        lease.become("active", started)
        if lease.pace:
            lease.pace.change(started, self.pacer.speed_of(run))
        late = started - run.start
        if late > 0 and lease.request.kind != "deadline":
            lease.late_by += late
        if (told := late if lease.request.kind == "best-effort" else lease.late_by) > 0:
            lease.reason = f"It started {told} s late."
        off_plan = late or (run.booking not in self._plan.table and run.end > started)
        if not off_plan or lease.request.kind == "reservation" or self._delays.keep_work(lease, run):
            self._work(lease, run)

    def _work(self, lease: Lease, run: Run) -> None:
        now = self._plan.now
        if now < (end := lease.work_end if lease.pace else run.end):
            self._agenda.set(lease.id, end, ENDS)
            return
        assert run.started is not None
        is_through = lease.pace and now >= lease.pace.time_for(lease.pace.work)
        if run.ending == "finish" or now - run.started >= lease.work_left or is_through:
            if run.ending == "finish" and now > run.end + 1:
                lease.remark(f"It was stopped {now - run.end} s after its end.")
            run.ending, run.blocker = "finish", None
            self.exits.stop(lease, run)
            return
        if self.reprieve(lease, run):
            return
        self._fitter.note_blocker(run, run.booking.end)
        if run.ending == "requeue":
            self.exits.give_up(lease, run, reasons.gave_way(run))
            return
        run.phase, run.ended, lease.reason = "suspending", now, reasons.gave_way(run)
        lease.work_left -= now - run.started
        if lease.pace:
            self.pacer.pause(lease)
        self._pursue_suspend(lease, run)

    def _pursue_suspend(self, lease: Lease, run: Run) -> None:
        if step := run.next_step:
            self._take_step(lease, run, step, self.exits.watch_hold(run))
        else:
            lease.saved = run.booking.placement
            self.exits.vacate(lease, run, run.steps[-1].ended or self._plan.now)

    def _retry(self, lease: Lease, run: Run, action: Action, error: str) -> None:
        run.failures += 1
        verb, now = action.verb, self._plan.now
        if verb == "stop" and run.failures == 1:
            lease.remark(f"Its VMs did not stop at the first attempt ({error}).")
        if verb == "stop" or run.failures < ATTEMPTS:
            limits = [limit for limit in (run.end, run.booking.end) if limit > now]
            self._agenda.set(lease.id, min([now + retry_pause(run.failures), *limits]), ENDS)
            if run.occupied is not None:
                self.exits.watch_hold(run)
                self.exits.wake_the_held_up()
            return
        if verb != "start":
            self._step_ended(lease, run, run.steps[action.step], now, failed=True)
        what = "Its image did not arrive" if verb == "transfer" else f"Its VMs did not {verb}"
        reason = f"{what} in {ATTEMPTS} attempts ({error})."
        if verb in ("transfer", "start"):
            self.exits.end(lease, "failed", reason)
        else:
            self.exits.give_up(lease, run, reason, lose_work=verb != "migrate")
