"""Decides on a request: book it, queue it, or say why not."""

from haizead.model.booking import Booking, Placement
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.lease import Lease, Run
from haizead.model.site import Demand, Site
from haizead.policies.hosts import choose_hosts
from haizead.scheduler.plan import Plan
from haizead.scheduler.reasons import why_no_room
from haizead.scheduler.runner import Runner
from haizead.slots.load import Load


class Admission:
    def __init__(self, plan: Plan, runner: Runner) -> None:
        self._plan = plan
        self._runner = runner

    def admit(self, lease: Lease) -> None:
        plan = self._plan
        plan.touch(lease)
        if self._is_hopeless(lease):
            return
        if lease.request.kind == "best-effort":
            plan.leases[lease.id] = lease
            plan.enqueue(lease)
            return
        booking = self._booking_for(lease)
        with plan.journal.trial() as trial:
            if booked := plan.outranking_queue(lambda: self._book(booking)):
                trial.keep()
        if booked:
            plan.leases[lease.id] = lease
            self._runner.launch(lease, booking)
        else:
            self._reject(lease, booking)

    def preview(self, lease: Lease) -> None:
        """Leaves the lease as `admit` would, and everything else as it was."""
        plan = self._plan
        if self._is_hopeless(lease):
            return
        if lease.request.kind == "best-effort":
            lease.become("queued", plan.now)
            return
        booking = self._booking_for(lease)
        if placement := self._would_place(booking):
            booking.placement = placement
            lease.runs.append(Run(booking, booking.start, booking.end))
            lease.become("scheduled", plan.now)
        else:
            self._reject(lease, booking)

    def earliest_start(self, demand: Demand, duration: int, after: int) -> int | None:
        """When a reservation would first be accepted."""
        plan = self._plan
        if why_impossible(plan.site, demand):
            return None
        start = max(after, plan.now)
        booking = Booking(0, start, start + duration, demand)
        with plan.journal.trial():
            plan.lift_future_bookings()
            return booking.start if plan.placer.book_earliest(booking, thoroughly=True) else None

    def _is_hopeless(self, lease: Lease) -> bool:
        lease.become("pending", self._plan.now)
        if reason := why_impossible(self._plan.site, lease.demand):
            lease.become("rejected", self._plan.now, reason)
        return bool(reason)

    def _booking_for(self, lease: Lease) -> Booking:
        start = self._plan.now if lease.request.start is None else lease.request.start
        return Booking(lease.id, start, start + lease.request.duration, lease.demand)

    def _book(self, booking: Booking) -> bool:
        return self._plan.placer.place_thoroughly(booking, self._stuck_hosts(booking))

    def _would_place(self, booking: Booking) -> Placement:
        plan = self._plan
        with plan.journal.trial():
            if not self._book(booking):
                plan.lift_future_bookings()
                if not self._book(booking):
                    return ()
            return booking.placement

    def _stuck_hosts(self, booking: Booking) -> HostSet:
        return NO_HOSTS if booking.start > self._plan.now else self._runner.occupancy.overdue_hosts(failing_only=True)

    def _reject(self, lease: Lease, booking: Booking) -> None:
        plan = self._plan
        with plan.journal.trial():
            plan.lift_future_bookings()
            reason = why_no_room(plan.table, booking, self._stuck_hosts(booking))
        lease.earliest_start = self.earliest_start(lease.demand, lease.request.duration, booking.start + 1)
        lease.become("rejected", plan.now, reason)


def why_impossible(site: Site, demand: Demand) -> str:
    if demand.impossible or len(demand.groups) == 1 or choose_hosts(site, demand, Load(NO_HOSTS, {})):
        return demand.impossible
    return "No way was found to fit these groups of VMs on the site together, even when it is empty."
