"""Makes room for a promise by cutting the runs of preemptible leases short."""

from haizead.model.booking import Booking
from haizead.model.hostset import HostSet
from haizead.model.lease import Lease, Run
from haizead.policies.victims import Candidate, least_loss_first
from haizead.scheduler.fitter import Fitter
from haizead.scheduler.plan import Plan

# Each try leaves out one more victim that found no turn to suspend in.
MAX_TRIES = 8


class Preemptor:
    def __init__(self, plan: Plan, fitter: Fitter) -> None:
        self._plan = plan
        self._fitter = fitter

    def preemptible(self, start: int, end: int) -> list[tuple[Lease, Run]]:
        """The runs within the period that may be preempted, or are on their way out for an earlier preemption."""
        plan = self._plan
        if plan.settings.preemption == "none":
            return []
        return [
            (lease, run)
            for lease in plan.preemptible.values()
            if (run := lease.run) and run.booking in plan.table and run.booking.start < end and run.booking.end > start
        ]

    def lift_all(self, start: int, end: int) -> list[Lease]:
        """Takes those runs out of the table, within a trial, to see what preemption could do at best."""
        lifted = self.preemptible(start, end)
        for _, run in lifted:
            self._plan.table.remove(run.booking)
        return [lease for lease, _ in lifted]

    def seconds_to_clear(self, lease: Lease, run: Run) -> int:
        """How long it takes at least, from now, to get the run off its hosts."""
        plan = self._plan
        if run.phase == "planned":
            return 0
        if run.phase in ("suspending", "stopping"):
            return run.booking.end - plan.now
        until_up = max(0, run.start - plan.now) if run.started is None else 0
        shutdown = plan.overheads.shutdown(lease.demand)
        if not self._fitter.can_suspend(lease, run):
            return until_up + shutdown
        suspend = plan.overheads.pause_seconds("suspend", lease.demand, run.booking.placement)
        return until_up + (min(suspend, shutdown) if run.started is None and not run.resumes else suspend)

    def make_room(self, booking: Booking, avoid: HostSet) -> bool:
        """Adds the booking at the cost of as little as it can, or fails and changes nothing."""
        plan = self._plan
        shortfall = self._shortfall(booking)
        candidates = least_loss_first(
            Candidate(lease, self._loss(lease, run, booking.start), self._relief(lease, shortfall))
            for lease, run in self.preemptible(booking.start, booking.end)
            if run.phase in ("planned", "starting", "running")
            and plan.now + self.seconds_to_clear(lease, run) <= booking.start
        )
        for _ in range(MAX_TRIES):
            with plan.journal.trial() as trial:
                lifted = self._lift_until_it_fits(booking, avoid, candidates)
                if not lifted:
                    return False
                # The dearest has the first chance to turn out not to be needed.
                stuck = next((lease for lease, end in reversed(lifted) if not self._cut(lease, end, booking)), None)
                if not stuck:
                    trial.keep()
                    return True
            candidates.remove(stuck)
        return False

    def _shortfall(self, booking: Booking) -> dict[str, int]:
        """The most that is lacking of each resource, or all that is asked for if the room is only scattered."""
        unpack = self._plan.site.packing.unpack
        need = {name: amount for name, amount in unpack(booking.demand.total) if amount}
        free = [dict(unpack(slot.free)) for slot in self._plan.table.slots(booking.start, booking.end)]
        lacking = {name: amount - min(each[name] for each in free) for name, amount in need.items()}
        return {name: amount for name, amount in lacking.items() if amount > 0} or need

    def _relief(self, lease: Lease, shortfall: dict[str, int]) -> float:
        held = dict(self._plan.site.packing.unpack(lease.demand.total))
        return sum(min(1, held[name] / amount) for name, amount in shortfall.items()) / len(shortfall)

    def _loss(self, lease: Lease, run: Run, time: int) -> int:
        overheads = self._plan.overheads
        if run.phase == "planned" and run.booking.start >= time:
            return 0
        if not self._fitter.can_suspend(lease, run):
            return lease.demand.vms * (time - run.booking.start + lease.work - lease.work_left)
        if run.ending == "suspend":
            return 0
        pauses = (overheads.pause_seconds(kind, lease.demand, run.booking.placement) for kind in ("suspend", "resume"))
        return lease.demand.vms * sum(pauses)

    def _lift_until_it_fits(self, booking: Booking, avoid: HostSet, candidates: list[Lease]) -> list[tuple[Lease, int]]:
        """Returns those lifted, with the ends that their bookings had."""
        table, placer = self._plan.table, self._plan.placer
        lifted = []
        for lease in candidates:
            assert lease.run
            held = lease.run.booking
            lifted.append((lease, held.end))
            if held.start < booking.start:
                table.shorten(held, booking.start)
            else:
                table.remove(held)
            if placer.place(booking, avoid, repack=False):
                return lifted
        return lifted if lifted and placer.place_thoroughly(booking, avoid) else []

    def _cut(self, lease: Lease, old_end: int, preemptor: Booking) -> bool:
        """Gives a lifted run back what it can have, and plans its end there."""
        plan, fitter, run = self._plan, self._fitter, lease.run
        assert run
        with plan.journal.trial() as trial:
            held = fitter.lengthen(run, max(preemptor.start, run.booking.start + 1), old_end, repack=False)
            if held and run.booking.end == old_end:
                trial.keep()
                return True
            plan.journal.set(run, "blocker", preemptor.lease_id)
            if held and fitter.close(lease, run, preempted=run.phase != "planned"):
                plan.note_adjustable(lease)
                trial.keep()
                return True
        if run.phase != "planned":
            return False
        plan.release(run.booking)
        plan.journal.set(run, "ending", "withdraw")
        plan.journal.set(run, "blocker", preemptor.lease_id)
        plan.rouse(lease)
        return True
