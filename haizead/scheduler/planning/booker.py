"""Books a promise for an exact time, by the gentlest means that work."""

from collections.abc import Callable
from functools import partial

from haizead.model.booking import Booking, hosts_of
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.lease import Lease, Run
from haizead.scheduler.planning.occupancy import Occupancy
from haizead.scheduler.planning.placer import MAX_REPACKED
from haizead.scheduler.planning.plan import Plan
from haizead.scheduler.planning.preemption import Preemptor
from haizead.scheduler.planning.staging import Stager

Place = Callable[[Booking, HostSet], bool]


class Booker:
    """Each method that books either does so whole, or fails and changes nothing."""

    def __init__(self, plan: Plan, occupancy: Occupancy, stager: Stager, preemptor: Preemptor) -> None:
        self._plan = plan
        self._occupancy = occupancy
        self._stager = stager
        self._preemptor = preemptor

    def run_for(self, lease: Lease, start: int, end: int | None = None) -> Run:
        """An unbooked run whose work begins at `start`."""
        plan, end = self._plan, start + lease.work if end is None else end
        booking = Booking(
            lease.id, start - plan.settings.boot_time, end + plan.overheads.shutdown(lease.demand), lease.demand
        )
        return Run(booking, start, end)

    def book(self, lease: Lease, run: Run, preempt: bool = True, move: bool = True) -> bool:
        """It may `preempt` leases, and `move` deadline leases that have not begun."""
        booking, preemptor = run.booking, self._preemptor
        with self._plan.journal.trial() as trial:
            booked = self._book_by(lease, run, self._plan.placer.place_thoroughly, at_once=False)
            if not booked and move and preemptor.yielding(booking.start, booking.end, preempt):
                booked = self._book_by(lease, run, partial(preemptor.make_room, lease, preempt), at_once=True)
            if booked:
                trial.keep()
        return booked

    def prolong(self, lease: Lease, booking: Booking, end: int) -> bool:
        """Keeps a promise on its hosts until `end`, at the cost of whatever a new one could displace."""
        plan = self._plan

        def extend() -> bool:
            with plan.journal.trial() as trial:
                held = booking.placement
                # Moving other bookings may move this one too, if it has not begun.
                if extended := plan.placer.extend(booking, end, end, repack=True) and booking.placement == held:
                    trial.keep()
            return extended

        def preempt() -> bool:
            more = Booking(lease.id, booking.end, end, booking.demand, booking.placement, pinned=True)
            with plan.journal.trial() as trial:
                if not self._preemptor.make_room(lease, True, more, ~hosts_of(booking.placement)):
                    return False
                plan.table.remove(more)
                if extended := extend():
                    trial.keep()
            return extended

        if plan.outranking_queue(partial(self.loosening, booking.end, end, extend)):
            return True
        return booking.start <= plan.now and plan.outranking_queue(preempt, at_once=True)

    def loosening(self, start: int, end: int, change: Callable[[], bool]) -> bool:
        """Makes a change, if need be by moving reservations of that period off the hosts that have their image."""
        return change() or (bool(staged := self._tied_by_plans_alone(start, end)) and self._restaging(staged, change))

    def unstage(self, run: Run) -> None:
        """Undoes what tied a run that is out of the table to its hosts."""
        self._stager.release(run)
        self._plan.journal.set(run, "steps", tuple(step for step in run.steps if step.ended is not None))
        self._plan.journal.set(run.booking, "pinned", False)

    def stuck_hosts(self, booking: Booking) -> HostSet:
        return NO_HOSTS if booking.start > self._plan.now else self._occupancy.overdue_hosts(failing_only=True)

    def _book_by(self, lease: Lease, run: Run, place: Place, at_once: bool) -> bool:
        hold = partial(self._hold, lease, run, place)
        if self._plan.outranking_queue(hold, at_once):
            return True
        staged = self._tied_by_plans_alone(run.booking.start, run.booking.end)
        return bool(staged) and self._plan.outranking_queue(partial(self._restaging, staged, hold), at_once=True)

    def _hold(self, lease: Lease, run: Run, place: Place) -> bool:
        journal, booking, stager = self._plan.journal, run.booking, self._stager
        avoid = self.stuck_hosts(booking)
        if not (image := stager.image_of(lease)):
            return place(booking, avoid)
        booking.favourites = stager.cache.holders(image)
        with journal.trial() as trial:
            if not place(booking, avoid):
                return False
            if stager.book_in_time(lease, run, image):
                trial.keep()
                return True
        # The link has no time for it, so only hosts that get the image anyway will do.
        for _, hosts in stager.offers(image, booking.start)[:MAX_REPACKED]:
            if not self._plan.effort.allows_more():
                break
            with journal.trial() as trial:
                journal.set(booking, "pinned", True)
                if place(booking, avoid | ~hosts) and stager.book_in_time(lease, run, image):
                    trial.keep()
                    return True
        return False

    def _tied_by_plans_alone(self, start: int, end: int) -> list[tuple[Lease, Run]]:
        """Reservations in the way whose hosts were fixed for the sake of an image that has not set out."""
        plan = self._plan
        if plan.settings.staging == "none":
            return []
        leases = (plan.leases.get(held.lease_id) for held in plan.table.overlapping(start, end))
        return [
            (lease, run)
            for lease in leases
            if lease and lease.request.kind == "reservation" and lease.state == "scheduled"
            if (run := lease.run) and run.booking.pinned and run.booking.start > plan.now
        ][:MAX_REPACKED]

    def _restaging(self, staged: list[tuple[Lease, Run]], hold: Callable[[], bool]) -> bool:
        plan = self._plan
        if not plan.effort.allows_more():
            return False
        with plan.journal.trial() as trial:
            for lease, run in staged:
                plan.table.remove(run.booking)
                self.unstage(run)
                plan.table.add(run.booking)
                plan.rouse(lease)
            if done := hold() and all(self._stage_again(lease, run) for lease, run in staged):
                trial.keep()
        return done

    def _stage_again(self, lease: Lease, run: Run) -> bool:
        assert lease.request.image
        return self._stager.book_in_time(lease, run, lease.request.image)
