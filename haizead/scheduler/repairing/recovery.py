"""Rebuilds the slot tables and the occupancy from stored leases, on a site that may have changed."""

from haizead.model.booking import hosts_of
from haizead.model.lease import Lease, Run
from haizead.model.risk import is_at_risk
from haizead.model.states import FINAL
from haizead.scheduler.admitting.auction import Auction
from haizead.scheduler.planning.deadlines import DeadlinePlanner
from haizead.scheduler.planning.fitter import Fitter
from haizead.scheduler.planning.openings import why_impossible
from haizead.scheduler.planning.plan import Plan
from haizead.scheduler.planning.staging import Stager
from haizead.scheduler.repairing.healing import Healer
from haizead.scheduler.running.runner import Runner
from haizead.slots.load import Load

HOSTS_LOST = "Hosts that its VMs were on have left the site or shrunk."


class Recovery:
    def __init__(
        self,
        plan: Plan,
        runner: Runner,
        healer: Healer,
        fitter: Fitter,
        stager: Stager,
        deadlines: DeadlinePlanner,
        auction: Auction,
    ) -> None:
        self._deadlines = deadlines
        self._auction = auction
        self._plan = plan
        self._runner = runner
        self._healer = healer
        self._fitter = fitter
        self._stager = stager

    def restore(self, leases: list[Lease]) -> None:
        """What is on the hosts comes first, then the promises, then the queue."""
        plan = self._plan
        plan.leases.update((lease.id, lease) for lease in leases)
        self._line_up([lease for lease in leases if lease.waiting])
        plan.queue_may_move = True
        runs = [(lease, lease.run) for lease in leases if lease.run]
        planned = [(lease, run) for lease, run in runs if run.phase == "planned" and run.ending != "withdraw"]
        planned.sort(key=lambda pair: pair[0].request.kind == "best-effort")
        with plan.overdraft.unlimited():
            stranded = [lease for lease, run in runs if run.occupied is not None and not self._reoccupy(run)]
            unbooked = [(lease, run) for lease, run in planned if not self._rebook(run)]
            torn = [lease for lease in leases if [run for run in lease.later_runs if not self._rebook(run)]]
        unbooked.sort(key=lambda pair: pair[0].hindrance == "no room")
        self._stager.restore(leases)
        for lease, run in runs:
            if not lease.demand.impossible:
                for each in (run, *lease.later_runs):
                    self._fitter.retake_turns(each)
            self._runner.watch(lease)
        self._restore_future_bookings()
        for lease in stranded:
            self._strand(lease)
        for lease in leases:
            self._check_it_can_go_on(lease)
        for lease, run in unbooked:
            if lease.run is run and run.phase == "planned":
                self._healer.rehouse(lease, run)
        for lease in torn:
            if lease.later_runs:
                plan.touch(lease)
                self._deadlines.mend(lease)
                if is_at_risk(lease):
                    lease.remark("Hosts that it was to have are gone.")
        self._runner.pacer.review()

    def _line_up(self, waiting: list[Lease]) -> None:
        for lease in waiting:
            if lease.request.kind == "deadline":
                self._auction.enter(lease)
            else:
                self._plan.queue.append(lease)

    def _reoccupy(self, run: Run) -> bool:
        if run.booking.demand.impossible or not self._runner.occupancy.enter(run):
            return False
        return run.booking.end <= self._plan.now or self._rebook(run) or run.phase == "stopping"

    def _rebook(self, run: Run) -> bool:
        table, booking = self._plan.table, run.booking
        fits = not booking.demand.impossible and bool(booking.placement)
        if fits := fits and table.admits(booking.demand, booking.placement, booking.start, booking.end):
            table.add(booking)
        return fits

    def _restore_future_bookings(self) -> None:
        plan = self._plan
        bookings_left = plan.settings.future_bookings
        if bookings_left:
            bookings_left += plan.site.quotas.guards.bit_count()  # one for the first lease that waits for each quota
        unplaced_allowed = not plan.table.irregular
        for lease in plan.queue:
            booking, lease.future_booking = lease.future_booking, None
            if not booking:
                continue
            if (
                bookings_left
                and not lease.demand.impossible
                and (booking.placement or (unplaced_allowed and lease.demand.whole_hosts))
                and plan.table.admits(lease.demand, booking.placement, booking.start, booking.end)
            ):
                plan.table.add(booking)
                lease.future_booking = booking
                plan.future_booked[lease.id] = lease
                bookings_left -= 1
            else:
                bookings_left = 0
                plan.touch(lease)

    def _check_it_can_go_on(self, lease: Lease) -> None:
        site = self._plan.site
        if lease.request.kind not in ("best-effort", "deadline") or lease.state in FINAL:
            return
        if reason := why_impossible(site, lease.demand):
            self._runner.exits.end(lease, "failed", f"The site has changed. {reason}")
        elif lease.saved and not self._can_resume(lease):
            self._runner.exits.give_up(lease, lease.run, HOSTS_LOST)

    def _can_resume(self, lease: Lease) -> bool:
        site = self._plan.site
        if self._plan.settings.migration == "none":
            return Load(site).admits(lease.demand, lease.saved)
        return self._plan.settings.migration == "free" or not hosts_of(lease.saved) & ~site.hosts

    def _strand(self, lease: Lease) -> None:
        assert lease.run
        if lease.run.phase != "stopping":
            self._runner.exits.give_up(lease, lease.run, HOSTS_LOST)
