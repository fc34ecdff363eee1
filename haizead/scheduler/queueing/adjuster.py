"""Gives room that has come free to runs that had to make do: they start sooner, or last longer."""

from functools import partial

from haizead.model.booking import hosts_of
from haizead.model.lease import Lease, Run
from haizead.model.outage import NO_LEASE
from haizead.model.settings import UNLIMITED
from haizead.scheduler.planning.booker import Booker
from haizead.scheduler.planning.deadlines import DeadlinePlanner
from haizead.scheduler.planning.fitter import Fitter
from haizead.scheduler.planning.plan import Plan
from haizead.scheduler.running.runner import Runner


class Adjuster:
    def __init__(self, plan: Plan, runner: Runner, fitter: Fitter, booker: Booker, deadlines: DeadlinePlanner) -> None:
        self._deadlines = deadlines
        self._plan = plan
        self._runner = runner
        self._fitter = fitter
        self._booker = booker
        runner.reprieve = self.reprieve

    def adjust(self, lease: Lease) -> None:
        """Cheap enough for every pass over the queue."""
        run = lease.run
        if not run or not (run.phase == "planned" or run.ending in ("suspend", "requeue")):
            self._plan.adjustable.pop(lease.id, None)
        elif run.phase in ("planned", "starting", "running") and run.booking in self._plan.table:
            if lease.request.kind == "deadline":
                self._deadlines.improve(lease, run)
                return
            if run.phase == "planned":
                self._fitter.bring_forward(lease, run)
            if run.ending != "finish" and self._regrow(lease, run, thoroughly=self._is_cut_for_a_cached_image(run)):
                self._runner.run_due()

    def reprieve(self, lease: Lease, run: Run) -> bool:
        """Just before a run is cut, it is worth repacking shared hosts."""
        table = self._plan.table
        if lease.request.kind == "deadline":
            return False
        return bool(table.irregular) and run.booking in table and self._regrow(lease, run, thoroughly=True)

    def _is_cut_for_a_cached_image(self, run: Run) -> bool:
        """Its preemptor could have the image copied to other hosts, but not at the last moment."""
        blocker = self._plan.leases.get(run.blocker or NO_LEASE)
        if not blocker or blocker.request.kind != "reservation" or not blocker.run:
            return False
        return blocker.run.booking.pinned and not blocker.run.steps

    def _regrow(self, lease: Lease, run: Run, thoroughly: bool) -> bool:
        """Room kept for leases behind it in the queue does not block it, unless nobody may be delayed."""
        plan, booking = self._plan, run.booking
        slot = plan.table.slot_at(booking.end)
        free, yielding = slot.free, False
        for holder in () if plan.settings.future_bookings == UNLIMITED else plan.future_booked.values():
            if (
                holder.queue_key > lease.queue_key
                and (kept := holder.future_booking)
                and kept.start <= booking.end < kept.end
            ):
                free, yielding = free + kept.demand.total, True
        if (free - lease.demand.total) & plan.table.guards != plan.table.guards:
            return False
        if not thoroughly and not yielding and self._is_plainly_blocked(run):
            return False
        regrow = partial(self._fitter.regrow, lease, run, thoroughly)
        if thoroughly:
            regrow = partial(self._booker.loosening, booking.end, booking.end + 1, regrow)
        return plan.outranking_queue(regrow, at_once=True, behind=lease) if yielding else regrow()

    def _is_plainly_blocked(self, run: Run) -> bool:
        table, booking = self._plan.table, run.booking
        if booking.demand.whole_hosts and not table.irregular:
            return table.is_pinned_from(booking.end, hosts_of(booking.placement))
        return not table.admits(booking.demand, booking.placement, booking.end, booking.end + 1)
