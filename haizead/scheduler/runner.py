"""Carries the plan out: takes each run through its phases, and replans when the hosts do not keep up."""

from haizead.model.actions import Action, Verb
from haizead.model.booking import FOREVER, Booking
from haizead.model.lease import Lease, Run
from haizead.model.states import FINAL, State
from haizead.scheduler.agenda import ENDS, STARTS, Agenda
from haizead.scheduler.occupancy import Occupancy
from haizead.scheduler.plan import Plan

START_ATTEMPTS = 3
LONGEST_RETRY_PAUSE_S = 60


class Runner:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._agenda = Agenda()
        self._in_hand: dict[int, Action] = {}
        self._held_up: dict[int, Lease] = {}  # due to start, but their hosts are not empty yet
        self.occupancy = Occupancy(plan.site)
        self.actions: list[Action] = []

    def launch(self, lease: Lease, booking: Booking) -> None:
        """Gives the lease a run for a booking that is in the table."""
        lease.run = Run(booking, booking.start, booking.end)
        lease.runs.append(lease.run)
        lease.become("scheduled", self._plan.now)
        self.attend(lease)

    def watch(self, lease: Lease) -> None:
        """Picks up a restored run. Whatever action it had in hand is made again."""
        run = lease.run
        assert run
        if run.phase == "planned":
            self._agenda.set(lease.id, run.booking.start, STARTS)
        else:
            self._agenda.set(lease.id, run.end if run.phase == "running" else 0, ENDS)

    def run_due(self) -> None:
        while (lease_id := self._agenda.pop_due(self._plan.now)) is not None:
            self.attend(self._plan.leases[lease_id])

    def next_wakeup(self) -> int:
        return self._agenda.next_time()

    def attend(self, lease: Lease) -> None:
        """Does whatever the lease's run needs now, and arranges the next look. Safe to call at any time."""
        run, now = lease.run, self._plan.now
        assert run
        self._plan.touch(lease)
        if run.phase == "planned":
            self._begin(lease, run)
        elif run.phase == "starting":
            self._pursue_start(lease, run)
        elif run.phase == "running" and now < run.end:
            self._agenda.set(lease.id, run.end, ENDS)
        else:
            self._stop(lease, run)

    def report(self, action: Action, error: str, time: int) -> None:
        if self._in_hand.get(action.lease_id) != action:
            return
        del self._in_hand[action.lease_id]
        lease = self._plan.leases[action.lease_id]
        run = lease.run
        assert run
        self._plan.touch(lease)
        if action.verb == "start" and run.phase == "stopping":
            self._stop(lease, run)
        elif error:
            self._retry(lease, run, action.verb, error)
        elif action.verb == "start":
            self._started(lease, run, time)
        else:
            self._vacate(lease, run, time)

    def guests_exited(self, lease: Lease) -> None:
        run = lease.run
        if run and run.phase == "running":
            run.ended = self._plan.now
            self._vacate(lease, run, self._plan.now)

    def end(self, lease: Lease, state: State, reason: str = "") -> None:
        """Ends the lease ahead of its plan. Its room is free at once; its hosts, when the VMs have gone."""
        plan = self._plan
        if lease.state == "queued":
            plan.dequeue(lease)
            plan.queue_may_move = True
        lease.become(state, plan.now, reason)
        plan.touch(lease)
        if lease.run is None:
            del plan.leases[lease.id]
        else:
            self.abandon(lease, lease.run)

    def abandon(self, lease: Lease, run: Run) -> None:
        if run.phase == "planned":
            lease.runs.pop()
            self._vacate(lease, run, self._plan.now)
        elif run.phase != "stopping":
            self._stop(lease, run)

    def _begin(self, lease: Lease, run: Run) -> None:
        plan, now = self._plan, self._plan.now
        if now < run.booking.start:
            self._agenda.set(lease.id, run.booking.start, STARTS)
        elif now >= run.end and lease.request.kind == "reservation":
            cause = "its hosts were still occupied" if lease.id in self._held_up else "the daemon was not running"
            self.end(lease, "failed", f"Its whole period passed while {cause}.")
        elif run.booking not in plan.table:
            self.end(lease, "failed", "The site no longer had room for it at its start.")
        elif self.occupancy.enter(run) or (self._move_to_empty_hosts(run) and self.occupancy.enter(run)):
            self._held_up.pop(lease.id, None)
            run.phase, run.occupied = "starting", now
            self._pursue_start(lease, run)
        elif now >= run.end:
            self._give_up_run(lease, run, "Its hosts were still occupied when its time ran out.")
        else:
            self._held_up[lease.id] = lease
            self._agenda.set(lease.id, now + 1 if self.occupancy.is_clearing(now) else run.end, STARTS)

    def _move_to_empty_hosts(self, run: Run) -> bool:
        plan = self._plan
        if self.occupancy.is_clearing(plan.now):
            return False

        def move() -> bool:
            with plan.journal.trial() as trial:
                plan.table.remove(run.booking)
                if moved := plan.placer.place(run.booking, self.occupancy.overdue_hosts()):
                    trial.keep()
            return moved

        return plan.outranking_queue(move)

    def _pursue_start(self, lease: Lease, run: Run) -> None:
        if self._plan.now < run.end:
            self._agenda.set(lease.id, run.end, ENDS)
        elif lease.request.kind == "reservation":
            self.end(lease, "failed", "Its VMs had not started when its period ended.")
            return
        else:
            self._overstay(run)
        self._act("start", lease, run)

    def _started(self, lease: Lease, run: Run, time: int) -> None:
        now = self._plan.now
        run.phase, run.started, run.failures = "running", max(time, run.start), 0
        lease.become("active", run.started)
        if late := run.started - run.start:
            lease.late_by += late
            lease.reason = f"It started {late} s late."
        if lease.request.kind != "reservation" and (late or run.booking not in self._plan.table):
            self._keep_work(lease, run, run.started + run.end - run.start)
        elif now < run.end:
            self._agenda.set(lease.id, run.end, ENDS)
        else:
            self._stop(lease, run)

    def _keep_work(self, lease: Lease, run: Run, end: int) -> None:
        """Moves the end of a run that started late, if the hosts can be had for that long."""
        plan, booking = self._plan, run.booking

        def extend() -> bool:
            with plan.journal.trial() as trial:
                if booking in plan.table:
                    plan.table.remove(booking)
                plan.journal.set(booking, "end", end)
                if extended := plan.placer.place_exactly(booking):
                    trial.keep()
            return extended

        if plan.outranking_queue(extend):
            self.occupancy.overdue.pop(run, None)
            plan.queue_may_move = True
            run.end = end
            self.attend(lease)
        elif lease.request.kind == "immediate" and plan.now < run.end:
            lease.remark("Its hosts are promised to another lease, so it keeps its end.")
            self.attend(lease)
        else:
            self._give_up_run(lease, run, "It started too late to finish before its hosts were needed.")

    def _give_up_run(self, lease: Lease, run: Run, reason: str) -> None:
        if lease.request.kind == "best-effort":
            run.lost, lease.reason = True, reason
            self.abandon(lease, run)
        else:
            self.end(lease, "failed", reason)

    def _stop(self, lease: Lease, run: Run) -> None:
        if run.phase != "stopping":
            run.phase, run.ended, run.failures = "stopping", self._plan.now, 0
        self._agenda.clear(lease.id)
        self._overstay(run)
        self._act("stop", lease, run)

    def _overstay(self, run: Run) -> None:
        self._plan.release(run.booking)
        self.occupancy.overdue.setdefault(run, self._plan.now)

    def _retry(self, lease: Lease, run: Run, verb: Verb, error: str) -> None:
        run.failures += 1
        if verb == "start" and run.failures >= START_ATTEMPTS:
            self.end(lease, "failed", f"Its VMs did not start in {START_ATTEMPTS} attempts ({error}).")
            return
        if verb == "stop" and run.failures == 1:
            lease.remark(f"Its VMs did not stop at the first attempt ({error}).")
        now = self._plan.now
        pause = min(2 ** min(run.failures - 1, 10), LONGEST_RETRY_PAUSE_S)
        self._agenda.set(lease.id, min(now + pause, run.end if verb == "start" and now < run.end else FOREVER), ENDS)

    def _vacate(self, lease: Lease, run: Run, time: int) -> None:
        plan = self._plan
        plan.release(run.booking)
        plan.queue_may_move = True
        plan.touch(lease)
        self.occupancy.leave(run)
        self._agenda.clear(lease.id)
        self._held_up.pop(lease.id, None)
        run.phase, run.vacated, lease.run = "over", time, None
        if lease.state not in FINAL:
            if run.lost:
                plan.enqueue(lease, lease.reason)
            else:
                lease.become("done", time, lease.reason)
        if lease.state in FINAL:
            del plan.leases[lease.id]
        if run.occupied is not None:
            for waiting in self._held_up.values():
                self._agenda.set(waiting.id, plan.now, STARTS)

    def _act(self, verb: Verb, lease: Lease, run: Run) -> None:
        if lease.id not in self._in_hand:
            action = Action(verb, lease.id, len(lease.runs), run.failures, run.booking.placement)
            self._in_hand[lease.id] = action
            self.actions.append(action)
