"""Takes hosts out of use and back, and finds new places for the leases that this displaces."""

from haizead.model.booking import FOREVER, hosts_of
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.lease import Lease, Run
from haizead.model.outage import NO_LEASE, Effect, Health, Outage
from haizead.model.risk import overrun
from haizead.model.states import FINAL
from haizead.scheduler.admitting.admission import Admission
from haizead.scheduler.planning.booker import Booker
from haizead.scheduler.planning.deadlines import DeadlinePlanner
from haizead.scheduler.planning.fitter import Fitter
from haizead.scheduler.planning.openings import Openings
from haizead.scheduler.planning.plan import Plan
from haizead.scheduler.planning.preemption import Preemptor
from haizead.scheduler.running.runner import Runner
from haizead.slots.effort import COMMAND_STEPS

STEPS_PER_RESCUE = 100  # even where the totals alone refuse it
AT_RISK = "At risk: the site no longer has room for it. It fails at its start unless room returns."
IN_DOUBT = "Some of its VMs are on a host that is lost, and may be gone."


class Healer:
    def __init__(
        self,
        plan: Plan,
        runner: Runner,
        admission: Admission,
        openings: Openings,
        booker: Booker,
        fitter: Fitter,
        preemptor: Preemptor,
        deadlines: DeadlinePlanner,
    ) -> None:
        self._plan = plan
        self._exits = runner.exits
        self._deadlines = deadlines
        self._admission = admission
        self._openings = openings
        self._booker = booker
        self._fitter = fitter
        self._preemptor = preemptor
        self.drains: tuple[Outage, ...] = ()  # one for a host at most
        self.lost = NO_HOSTS
        self.at_risk: dict[int, Lease] = {}
        self.awaiting_rescue: list[int] = []  # of those, the ids still to be tried since room came free, last first
        runner.last_chance = self.rebook

    def set_health(self, hosts: HostSet, health: Health) -> None:
        plan = self._plan
        plan.unreachable = plan.unreachable & ~hosts | (NO_HOSTS if health == "up" else hosts)
        newly_lost = hosts & ~self.lost if health == "lost" else NO_HOSTS
        self.lost = self.lost & ~hosts | (hosts if health == "lost" else NO_HOSTS)
        # Saved VMs outlast the maintenance that a host was drained for, even if that overruns.
        self.heal(written_off=newly_lost & ~sum(drain.hosts for drain in self.drains))

    def set_drain(self, hosts: HostSet, drain: Outage | None) -> dict[int, Effect]:
        """Returns what the drain does to each lease that is on those hosts."""
        others = [each._replace(hosts=each.hosts & ~hosts) for each in self.drains if each.hosts & ~hosts]
        self.drains = (*others, drain) if drain else tuple(others)
        leases, now = self._plan.leases.values(), self._plan.now
        concerned = {
            lease.id
            for lease in leases
            if drain
            if hosts_of(lease.saved) & hosts or any(_meets(run, drain, now) for run in (lease.run, *lease.later_runs))
        }
        return {key: effect for key, effect in self.heal().items() if key in concerned}

    def next_expiry(self) -> int:
        return min((drain.end for drain in self.drains), default=FOREVER)

    def heal(self, written_off: HostSet = NO_HOSTS) -> dict[int, Effect]:
        """Brings the plan into line with the outages. It is safe to repeat."""
        plan = self._plan
        self.drains = tuple(drain for drain in self.drains if drain.end > plan.now)
        outages = [*self.drains, *([Outage(plan.unreachable, plan.now, FOREVER)] if plan.unreachable else [])]
        plan.table.close(outages)
        plan.queue_may_move = plan.room_came_early = True
        for lease in list(plan.future_booked.values()) if outages else ():
            booking = lease.future_booking
            assert booking
            closed = plan.table.closed(booking.start, booking.end)
            if (
                not booking.placement
                or hosts_of(booking.placement) & closed
                or hosts_of(lease.saved) & plan.unreachable
            ):
                plan.drop_future_booking(lease)
        effects = {}
        for lease in list(plan.leases.values()) if outages else ():
            if lease.state not in FINAL and (effect := self._displace(lease, outages, written_off)):
                effects[lease.id] = effect
            if any(_meets(run, outage, plan.now) for run in lease.later_runs for outage in outages):
                self._mend_tail(lease)
                effects.setdefault(lease.id, "moved")
        for lease in sorted(self.at_risk.values(), key=lambda lease: lease.id):
            self.rebook(lease)
        return {
            key: self._outcome(plan.leases[key]) if effect == "moved" else effect for key, effect in effects.items()
        }

    def _mend_tail(self, lease: Lease) -> None:
        self._deadlines.mend(lease)
        self._plan.touch(lease)

    def rehouse(self, lease: Lease, run: Run) -> Effect:
        """Deals with a planned run that cannot have its hosts."""
        self._plan.release(run.booking)
        if lease.request.kind in ("best-effort", "deadline"):
            self._exits.give_up(lease, run, "The hosts that it was to have are out of use.", lose_work=False)
            if lease.request.kind == "best-effort":
                return "requeued"
        self.at_risk[lease.id] = lease
        return "moved"

    def rescue(self) -> None:
        """Tries the leases at risk again, for one command's effort. The next call goes on from there."""
        effort = self._plan.effort
        self.awaiting_rescue = self.awaiting_rescue or sorted(self.at_risk, reverse=True)
        pause_at = effort.spent + COMMAND_STEPS
        while self.awaiting_rescue and effort.spent < pause_at:
            if lease := self.at_risk.get(self.awaiting_rescue.pop()):
                effort.renew()
                effort.spent += STEPS_PER_RESCUE
                self.rebook(lease)

    def rebook(self, lease: Lease) -> bool:
        """Finds other hosts for a promise that has lost its own, or flags it as at risk."""
        plan, run = self._plan, lease.run
        self.at_risk.pop(lease.id, None)
        if not run or run.phase != "planned" or run.booking in plan.table:
            return False
        plan.checkpoint.back_up(lease)  # it needs storing only if something comes of this
        if lease.request.kind == "deadline":
            return self._rebook_for_deadline(lease)
        self._exits.call_off_transfer(lease, run)
        self._booker.unstage(run)
        if lease.state != "scheduled":
            lease.become("scheduled", plan.now, lease.reason)
            plan.touch(lease)
        placed = not lease.demand.impossible and self._book_again(lease, run)
        if not placed:
            run.booking.placement = ()
            self.at_risk[lease.id] = lease
        if placed or lease.hindrance != "no room":
            plan.rouse(lease)
            late = f"It had to move to other hosts, and starts {lease.late_by} s late." if lease.late_by else ""
            lease.hindrance, lease.reason = (None, late) if placed else ("no room", AT_RISK)
        return placed

    def _rebook_for_deadline(self, lease: Lease) -> bool:
        plan = self._plan
        with plan.journal.trial() as trial:
            self._deadlines.lift(lease)
            if placed := not lease.demand.impossible and (
                self._admission.readmit(lease) or self._deadlines.mend(lease)
            ):
                trial.keep()
        plan.touch(lease)
        if not placed:
            self.at_risk[lease.id] = lease
            lease.hindrance, lease.reason = "no room", AT_RISK
        else:
            plan.rouse(lease)
            if lease.hindrance == "no room":
                lease.hindrance, lease.reason = None, ""
        return placed

    def _book_again(self, lease: Lease, run: Run) -> bool:
        """If there is room, but no time left to clear it or to bring the image, it starts late."""
        plan = self._plan
        if run.booking.start >= plan.now and self._booker.book(lease, run):
            return True
        end = run.end if lease.request.kind == "reservation" else None
        start = self._openings.soonest_start(lease, max(run.start, plan.now + plan.settings.boot_time), end)
        if start is None or (end is not None and start >= end):
            return False
        later = self._booker.run_for(lease, start, end)
        if not self._booker.book(lease, later):
            return False
        later.steps = run.steps + later.steps
        lease.late_by += start - run.start
        lease.run = lease.runs[-1] = later
        return True

    def _outcome(self, lease: Lease) -> Effect:
        is_late = lease.late_by or overrun(lease)
        return "at risk" if lease.id in self.at_risk else "late" if is_late else "moved"

    def _displace(self, lease: Lease, outages: list[Outage], written_off: HostSet) -> Effect | None:
        run, saved_on = lease.run, hosts_of(lease.saved)
        if run and run.phase == "stopping":
            return None
        on = hosts_of(run.booking.placement) if run and run.occupied is not None else NO_HOSTS
        if on & self.lost or saved_on & written_off:
            return self._write_off(lease)
        if run and run.phase == "starting" and not run.resumes and on & self._plan.unreachable:
            self._exits.start_over(lease, run, "A host stopped answering while its VMs were starting.")
            return None
        meeting = [outage for outage in outages if _meets(run, outage, self._plan.now)]
        if run and run.phase == "planned" and (meeting or saved_on & self._plan.unreachable):
            return self.rehouse(lease, run) if run.booking in self._plan.table else None
        if run and (drains := [outage for outage in meeting if outage in self.drains]):
            return self._clear(lease, run, min(drain.start for drain in drains))
        return "lies suspended" if any(saved_on & drain.hosts for drain in self.drains) else None

    def _write_off(self, lease: Lease) -> Effect:
        """A promise that is running goes on: its other VMs are of use, and those on the lost host may be alive."""
        run, reason = lease.run, "A host that its VMs were on is lost."
        starts_again = lease.request.kind in ("best-effort", "deadline")
        if starts_again:
            self._exits.give_up(lease, run, reason)
        elif run and run.phase == "starting":
            self._exits.start_over(lease, run, reason)
        else:
            self._plan.touch(lease)
            lease.reason = f"It started {lease.late_by} s late." if lease.late_by else ""
            lease.remark(IN_DOUBT)
        return "requeued" if starts_again else "stays"

    def _clear(self, lease: Lease, run: Run, by: int) -> Effect:
        """Preempts a run for a drain: in time if it can, and else as soon as it can."""
        plan, booking = self._plan, run.booking
        if run.phase == "suspending":
            return "suspended"
        if not lease.request.preemptible or booking not in plan.table:
            return "stays"
        limit, patience = max(by, plan.now + self._preemptor.seconds_to_clear(lease, run)), 1
        while limit < booking.end:
            with plan.journal.trial() as trial:
                plan.table.shorten(booking, limit)
                if self._fitter.close(lease, run, preempted=True):
                    plan.journal.set(run, "blocker", NO_LEASE)
                    plan.note_adjustable(lease)
                    if lease.request.kind == "deadline":
                        self._deadlines.drop_later_runs(lease)
                        if not self._deadlines.book_tail_somehow(lease):
                            break  # it stays, rather than miss its deadline
                    trial.keep()
                    break
            limit, patience = limit + patience, 2 * patience
        return "stays" if run.ending == "finish" else "suspended" if run.ending == "suspend" else "requeued"


def _meets(run: Run | None, outage: Outage, now: int) -> bool:
    if not run:
        return False
    booking = run.booking
    # A planned run whose booking has run out would be put off, on the same hosts.
    overlaps = booking.start < outage.end and (
        booking.end > outage.start or (run.phase == "planned" and outage.start <= now)
    )
    return overlaps and bool(hosts_of(booking.placement) & outage.hosts)
