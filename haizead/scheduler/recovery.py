"""Rebuilds the slot table and the occupancy from stored leases, on a site that may have changed."""

from functools import partial

from haizead.model.booking import hosts_of
from haizead.model.lease import Lease, Run
from haizead.model.states import FINAL
from haizead.scheduler.admission import why_impossible
from haizead.scheduler.plan import Plan
from haizead.scheduler.runner import Runner

AT_RISK = "At risk: the site no longer has room for it. It fails at its start unless room returns."
HOSTS_LOST = "Hosts that its VMs were on have left the site or shrunk."


class Recovery:
    def __init__(self, plan: Plan, runner: Runner) -> None:
        self._plan = plan
        self._runner = runner
        self.at_risk: list[Lease] = []

    def restore(self, leases: list[Lease]) -> None:
        """What is on the hosts comes first, then the promises, then the queue."""
        plan = self._plan
        plan.leases.update((lease.id, lease) for lease in leases)
        plan.queue += [lease for lease in leases if lease.state == "queued"]
        plan.queue_may_move = True
        runs = [(lease, lease.run) for lease in leases if lease.run]
        stranded = [(lease, run) for lease, run in runs if run.phase != "planned" and not self._reoccupy(run)]
        self.at_risk = [lease for lease, run in runs if run.phase == "planned" and not self._rebook(run)]
        self.rescue()
        self._restore_queue()
        for lease, run in stranded:
            self._strand(lease, run)
        for lease, _ in runs:
            if lease.run:
                self._runner.watch(lease)

    def rescue(self) -> None:
        """Finds other hosts for the reservations that have lost theirs."""
        plan = self._plan
        waiting, self.at_risk = self.at_risk, []
        for lease in waiting:
            if not lease.run:
                continue
            booking = lease.run.booking
            place = partial(plan.placer.place_thoroughly, booking)
            placed = not booking.demand.impossible and plan.outranking_queue(place)
            if not placed:
                booking.placement = ()
                self.at_risk.append(lease)
            if placed or lease.reason != AT_RISK:
                lease.reason = "" if placed else AT_RISK
                plan.touch(lease)

    def _reoccupy(self, run: Run) -> bool:
        if run.booking.demand.impossible or not self._runner.occupancy.enter(run):
            return False
        if run.phase != "stopping" and run.booking.end > self._plan.now:
            return self._rebook(run)
        return True

    def _rebook(self, run: Run) -> bool:
        table, booking = self._plan.table, run.booking
        fits = not booking.demand.impossible and bool(booking.placement)
        if fits := fits and table.admits(booking.demand, booking.placement, booking.start, booking.end):
            table.add(booking)
        return fits

    def _restore_queue(self) -> None:
        plan = self._plan
        bookings_left = plan.settings.future_bookings
        unplaced_allowed = not plan.table.irregular
        for lease in list(plan.queue):
            booking, lease.future_booking = lease.future_booking, None
            if reason := why_impossible(plan.site, lease.demand):
                self._runner.end(lease, "failed", f"The site has changed. {reason}")
            elif (
                bookings_left
                and booking
                and (hosts_of(booking.placement) or (unplaced_allowed and lease.demand.whole_hosts))
                and plan.table.admits(lease.demand, booking.placement, booking.start, booking.end)
            ):
                plan.table.add(booking)
                lease.future_booking = booking
                plan.future_booked[lease.id] = lease
                bookings_left -= 1
            else:
                bookings_left = 0
                if booking:
                    plan.touch(lease)

    def _strand(self, lease: Lease, run: Run) -> None:
        if run.phase == "stopping" or lease.state in FINAL:
            return
        if lease.request.kind == "best-effort" and not why_impossible(self._plan.site, lease.demand):
            run.lost, lease.reason = True, HOSTS_LOST
            self._runner.abandon(lease, run)
        else:
            self._runner.end(lease, "failed", HOSTS_LOST)
