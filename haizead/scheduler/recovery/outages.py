"""Takes hosts out of use and back, and finds new places for the leases that this displaces."""

from dataclasses import field

from haizead.model import hostset
from haizead.model.booking import hosts_of
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.lease import Lease
from haizead.model.outage import NO_LEASE, Effect, Health, Outage, Window
from haizead.model.risk import overrun
from haizead.model.run import Run
from haizead.model.states import FINAL
from haizead.scheduler.disks.keeper import DiskKeeper
from haizead.scheduler.planning.deadline_planner import DeadlinePlanner
from haizead.scheduler.planning.preemption import Preemptor
from haizead.scheduler.planning.run_planner import RunPlanner
from haizead.scheduler.running.rebooking import Rebooker
from haizead.scheduler.running.teardown import Teardown
from haizead.scheduler.state.component import Component
from haizead.slots.effort import COMMAND_STEPS

STEPS_PER_RESCUE = 100  # even where the totals alone refuse it
IN_DOUBT = "Some of its VMs are on a host that is lost, and may be gone."


class OutageHandler(Component):
    _run_planner: RunPlanner
    _deadlines: DeadlinePlanner
    _preemptor: Preemptor
    _teardown: Teardown
    _rebooker: Rebooker
    _keeper: DiskKeeper
    awaiting_rescue: list[int] = field(default_factory=list)  # ids, last first, still to be tried since room came free

    def set_health(self, hosts: HostSet, health: Health) -> None:
        known = self._state.health
        newly_lost = hosts & ~known.lost if health == "lost" else NO_HOSTS
        known.set(hosts, health)
        # Saved VMs outlast the maintenance that a host was drained for, even if that overruns.
        in_hand = hostset.union(each.hosts for each in known.windows if each.start <= self._state.now)
        self.replan(written_off=newly_lost & ~hostset.union(drain.hosts for drain in known.drains) & ~in_hand)
        for lease in self._keeper.claimants():
            if lease.run and lease.run.phase == "planned":
                if health == "up" and not lease.traits.can_wait and lease.state not in FINAL:
                    self._rebooker.catch_up_with_disks(lease, lease.run)
                self._state.wake(lease)  # its disks may have gone out of reach, or come back

    def set_failing(self, host: HostSet, reason: str | None) -> None:
        self._state.health.set_failing(host, reason)
        self.replan()

    def set_drain(self, hosts: HostSet, drain: Outage | None) -> dict[int, Effect]:
        """Returns what the drain does to each lease that is on those hosts."""
        self._state.health.set_drain(hosts, drain)
        return self._replan_for(drain)

    def add_window(self, outage: Outage, reason: str) -> tuple[Window, dict[int, Effect]]:
        return self._state.health.add_window(outage, reason), self._replan_for(outage)

    def remove_window(self, window: Window) -> None:
        self._state.health.remove_window(window)
        self.replan()

    def _replan_for(self, drain: Outage | None) -> dict[int, Effect]:
        leases, now = self._state.leases.by_id.values(), self._state.now
        concerned = set()
        if drain:
            for lease in leases:
                runs = lease.run, *lease.later_runs
                if hosts_of(lease.saved) & drain.hosts or any(_meets(run, drain, now) for run in runs):
                    concerned.add(lease.id)
        return {key: effect for key, effect in self.replan().items() if key in concerned}

    def replan(self, written_off: HostSet = NO_HOSTS) -> dict[int, Effect]:
        """Brings the plan into line with the outages. It is safe to repeat."""
        state = self._state
        outages = state.health.close_hosts()
        state.queue.note_room(is_early=True)
        self._keeper.kept.note_change()
        effects = self._displace_all(written_off) if outages else {}
        for lease in sorted(state.leases.without_room.values(), key=lambda lease: lease.id):
            self._rebooker.rebook(lease)
        return {key: self._outcome(key) if effect == "moved" else effect for key, effect in effects.items()}

    def reassign(self, lease: Lease, run: Run) -> Effect:
        """Deals with a planned run that cannot have its hosts."""
        self._state.release(run.booking)
        if lease.traits.can_wait:
            self._teardown.requeue(lease, run, "The hosts that it was to have are out of use.", lose_work=False)
            if not lease.traits.is_promise:
                return "requeued"
        self._state.leases.set_has_room(lease, False)
        return "moved"

    def rescue(self) -> None:
        """Tries the leases at risk again, for one command's effort. The next call goes on from there."""
        effort = self._state.effort
        ids = self.awaiting_rescue.copy() or sorted(self._state.leases.without_room, reverse=True)
        self._state.journal.set(self, "awaiting_rescue", ids)
        pause_at = effort.spent + COMMAND_STEPS
        while self.awaiting_rescue and effort.spent < pause_at:
            if lease := self._state.leases.without_room.get(self.awaiting_rescue.pop()):
                effort.renew()
                effort.spend(STEPS_PER_RESCUE)
                self._rebooker.rebook(lease)

    def _displace_all(self, written_off: HostSet) -> dict[int, Effect]:
        state, effects = self._state, {}
        for lease, booking in state.queue.future_bookings():
            is_closed = hosts_of(booking.placement) & state.table.closed(booking.start, booking.end)
            if not booking.placement or is_closed or hosts_of(lease.saved) & state.health.unreachable:
                state.queue.drop_future_booking(lease)
        for lease in list(state.leases.by_id.values()):
            if lease.state not in FINAL and (effect := self._displace(lease, written_off)):
                effects[lease.id] = effect
            if any(map(self._outages_of, lease.later_runs)):
                self._deadlines.rebook_tail(lease)
                effects.setdefault(lease.id, "moved")
        return effects

    def _outcome(self, lease_id: int) -> Effect:
        lease = self._state.leases.by_id[lease_id]
        if lease.id in self._state.leases.without_room:
            return "at risk"
        return "late" if lease.late_by or overrun(lease) else "moved"

    def _displace(self, lease: Lease, written_off: HostSet) -> Effect | None:
        run, saved_on = lease.run, hosts_of(lease.saved)
        if run and run.phase == "stopping":
            return None
        on = hosts_of(run.booking.placement) if run and run.occupied is not None else NO_HOSTS
        rescued_on = self._keeper.hosts_to_reboot_from(lease) if written_off and not on else NO_HOSTS
        if on & self._state.health.lost or (saved_on | rescued_on) & written_off:
            return self._write_off(lease)
        if run and run.phase == "starting" and not run.resumes and on & self._state.health.unreachable:
            self._teardown.abort_boot(lease, run, "A host stopped answering while its VMs were starting.")
            return None
        meeting = self._outages_of(run) if run else []
        if run and run.phase == "planned" and (meeting or saved_on & self._state.health.unreachable):
            return self.reassign(lease, run) if run.booking in self._state.table else None
        if run and (drains := [outage for outage in meeting if outage in self._state.health.planned]):
            return self._clear(lease, run, min(drain.start for drain in drains))
        is_on_closing_hosts = saved_on and any(saved_on & each.hosts for each in self._state.health.planned)
        return "lies suspended" if is_on_closing_hosts else None

    def _outages_of(self, run: Run) -> list[Outage]:
        table, booking = self._state.table, run.booking
        is_near = table.closed(booking.start, booking.end) & hosts_of(booking.placement)
        return [outage for outage in table.outages if _meets(run, outage, self._state.now)] if is_near else []

    def _write_off(self, lease: Lease) -> Effect:
        """A promise that is running goes on: its other VMs are of use, and those on the lost host may be alive."""
        run, reason = lease.run, "A host that its VMs were on is lost."
        if lease.traits.can_wait:
            self._teardown.write_off(lease, run, reason)
        elif run and run.phase == "starting":
            self._teardown.abort_boot(lease, run, reason)
        else:
            lease.annotate(reason=f"It started {lease.late_by} s late." if lease.late_by else "")
            lease.set_bill(excused=lease.work)
            lease.remark(IN_DOUBT)
        return "requeued" if lease.traits.can_wait else "stays"

    def _clear(self, lease: Lease, run: Run, by: int) -> Effect:
        """Preempts a run for a drain: in time if it can, and else as soon as it can."""
        state, booking = self._state, run.booking
        if run.phase == "suspending":
            return "suspended"
        if not lease.request.preemptible or booking not in state.table:
            return "stays"
        limit, patience = max(by, state.now + self._preemptor.seconds_to_clear(lease, run)), 1
        while limit < booking.end:
            with state.journal.trial() as trial:
                state.table.shorten(booking, limit)
                if self._run_planner.plan_end(lease, run, preempted=True):
                    lease.replan(run, blocker=NO_LEASE)
                    state.leases.note_adjustable(lease)
                    if lease.traits.has_deadline:
                        self._deadlines.drop_later_runs(lease)
                        if not self._deadlines.book_tail_whole_or_split(lease):
                            break  # it stays, rather than miss its deadline
                    trial.keep()
                    break
            limit, patience = limit + patience, 2 * patience
        if run.ending == "finish":
            return "stays"
        return "suspended" if run.ending == "suspend" else "requeued"


def _meets(run: Run | None, outage: Outage, now: int) -> bool:
    if not run:
        return False
    booking = run.booking
    # A planned run whose booking has run out would be put off, on the same hosts.
    reaches_it = booking.end > outage.start or (run.phase == "planned" and outage.start <= now)
    return reaches_it and booking.start < outage.end and bool(hosts_of(booking.placement) & outage.hosts)
