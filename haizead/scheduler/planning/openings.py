"""When a promise could be made, and why it cannot be at the time asked for. Nothing here changes the plan."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from haizead.model.booking import FOREVER, Booking
from haizead.model.lease import Lease
from haizead.model.site import Demand, Site
from haizead.policies.packing import choose_hosts
from haizead.scheduler.planning import reasons
from haizead.scheduler.planning.booker import Booker
from haizead.scheduler.planning.occupancy import Occupancy
from haizead.scheduler.planning.plan import Plan
from haizead.scheduler.planning.preemption import Preemptor
from haizead.scheduler.planning.quotas import why_over_quota
from haizead.scheduler.planning.staging import Stager
from haizead.slots.load import Load


class Openings:
    def __init__(self, plan: Plan, occupancy: Occupancy, booker: Booker, stager: Stager, preemptor: Preemptor) -> None:
        self._plan = plan
        self._occupancy = occupancy
        self._booker = booker
        self._stager = stager
        self._preemptor = preemptor

    def earliest_start(self, lease: Lease, after: int) -> int | None:
        """When the lease would first be accepted as a reservation."""
        plan = self._plan
        plan.newcomer = lease
        if why_impossible(plan.site, lease.demand):
            return None
        after = max(after, plan.now + plan.settings.boot_time)
        hindered = self._stager.image_of(lease) or self._occupancy.overdue
        if not hindered and not self._preemptor.preemptible(plan.now, FOREVER):
            return self._first_room(lease, after)

        def accepted_from(time: int) -> bool:
            start = self._first_room(lease, time)
            return start is None or self._would_book(lease, start)

        # Where there is room, it may yet be too soon to clear it or to bring the image.
        first = self._first_room(lease, after)
        time = None if first is None else _first_second(accepted_from, first, FOREVER)
        return None if time is None else self._first_room(lease, time)

    def soonest_start(self, lease: Lease, first: int, end: int | None = None) -> int | None:
        """For a promise that is due at `first`: it waits for its image and its victims, and for nothing else."""
        plan, staged = self._plan, first
        if image := self._stager.image_of(lease):
            staged = max(first, self._stager.soonest_end(image, lease.demand.vms) + plan.settings.boot_time)
        victims = self._preemptor.yielding(plan.now, staged + lease.work)
        if not image and not victims:
            return first
        last = FOREVER if end is None else end - 1
        start = _first_second(lambda time: self._would_book(lease, time, False, end), first, min(staged, last))
        if start is not None or not any(
            self._fits_at_best(lease, time, end) for time in {first, staged} if time <= last
        ):
            return start
        # At worst they all take turns, after the suspends and resumes that are planned already.
        clearing = sum(self._preemptor.seconds_to_clear(*victim) for victim in victims)
        latest = max(staged, plan.now + plan.settings.boot_time + 2 * clearing)
        return _first_second(lambda time: self._would_book(lease, time, True, end), first, min(latest, last))

    def why_not(self, lease: Lease, start: int, booking: Booking) -> str:
        plan = self._plan
        if booking.start < plan.now:
            return reasons.too_soon_to_boot(plan.settings.boot_time, start - plan.now)
        victims = self._preemptor.preemptible(booking.start, booking.end)
        if lease.request.start is None and victims and self._fits_at_best(lease, start):
            # An immediate lease would have waited for its victims, so what refuses it comes after them.
            cleared = start + max(self._preemptor.seconds_to_clear(*victim) for victim in victims)
            if not self._fits_at_best(lease, cleared):
                start, booking = cleared, self._booker.run_for(lease, cleared).booking
        if not self._fits_at_best(lease, start):
            with plan.journal.trial():
                plan.lift_future_bookings()
                self._preemptor.lift_all(self._preemptor.preemptible(booking.start, booking.end))
                return why_over_quota(plan.table, lease, booking.start, booking.end) or reasons.why_no_room(
                    plan.table, booking, self._booker.stuck_hosts(booking)
                )
        image = self._stager.image_of(lease)
        imageless = replace(lease, request=lease.request._replace(image=None))
        if image and (not self._preemptor.yielding(booking.start, booking.end) or self._would_book(imageless, start)):
            length = plan.overheads.transfer_seconds(image, plan.overheads.typical(lease.demand).hosts)
            return reasons.image_too_late(length, booking.start - plan.now)
        if bound := [
            other.id for other, _ in self._preemptor.yielding(booking.start, booking.end) if other.request.deadline
        ]:
            return reasons.deadlines_in_the_way(bound)
        return reasons.victims_too_slow([victim.id for victim, _ in victims])

    def first_room_once_cleared(self, lease: Lease, after: int) -> int | None:
        plan, preemptor = self._plan, self._preemptor
        clearing = max((preemptor.seconds_to_clear(*each) for each in preemptor.preemptible(after, FOREVER)), default=0)
        return self._first_room(lease, max(after, plan.now + clearing + plan.settings.boot_time))

    def _would_book(self, lease: Lease, start: int, preempt: bool = True, end: int | None = None) -> bool:
        if end is not None and start >= end:
            return False
        with self._plan.journal.trial():
            return self._booker.book(lease, self._booker.run_for(lease, start, end), preempt)

    def _first_room(self, lease: Lease, after: int) -> int | None:
        """The first start that has room if everything that may give way does."""
        plan, booking = self._plan, self._booker.run_for(lease, after).booking
        with plan.journal.trial():
            plan.lift_future_bookings()
            self._preemptor.lift_all(self._preemptor.preemptible(booking.start, FOREVER))
            found = plan.placer.book_earliest(booking, thoroughly=True)
            return booking.start + plan.settings.boot_time if found else None

    def _fits_at_best(self, lease: Lease, start: int, end: int | None = None) -> bool:
        plan, booking = self._plan, self._booker.run_for(lease, start, end).booking
        with plan.journal.trial():
            plan.lift_future_bookings()
            self._preemptor.lift_all(self._preemptor.yielding(booking.start, booking.end))
            return plan.placer.place_thoroughly(booking, self._booker.stuck_hosts(booking))


@lru_cache(maxsize=256)
def why_impossible(site: Site, demand: Demand) -> str:
    is_plain = len(demand.groups) == 1 and not demand.readings
    if demand.impossible or is_plain or choose_hosts(demand, Load(site)):
        return demand.impossible
    if demand.readings:
        return "No way was found to give these VMs the bandwidth to read their input, even when the site is empty."
    return "No way was found to fit these groups of VMs on the site together, even when it is empty."


def _first_second(works: Callable[[int], bool], first: int, last: int) -> int | None:
    """Looks ever further ahead for a second that works, then halves its way back to one that follows a failure."""
    failed, time = first - 1, first
    while not works(time):
        if time >= last:
            return None
        failed, time = time, min(last, 2 * time - first + 1)
    while time - failed > 1:
        middle = (failed + time) // 2
        failed, time = (failed, middle) if works(middle) else (middle, time)
    return time
