"""Decides on a request: book it, queue it, or say why not."""

from collections.abc import Callable
from dataclasses import replace

from haizead.model.booking import FOREVER, Booking
from haizead.model.hostset import NO_HOSTS
from haizead.model.lease import Lease, Run
from haizead.model.site import Demand, Site
from haizead.plugins import Quote
from haizead.policies.packing import choose_hosts
from haizead.scheduler import reasons
from haizead.scheduler.auction import TOO_LATE, Auction
from haizead.scheduler.booker import Booker
from haizead.scheduler.deadline_admission import DeadlineAdmission
from haizead.scheduler.deadlines import DeadlinePlanner, latest_start
from haizead.scheduler.plan import Plan
from haizead.scheduler.preemption import Preemptor
from haizead.scheduler.runner import Runner
from haizead.scheduler.staging import Stager
from haizead.scheduler.till import is_too_dear, quote_for
from haizead.slots.load import Load


class Admission:
    def __init__(
        self,
        plan: Plan,
        runner: Runner,
        booker: Booker,
        stager: Stager,
        preemptor: Preemptor,
        deadlines: DeadlinePlanner,
        auction: Auction,
    ) -> None:
        self._plan = plan
        self._runner = runner
        self._booker = booker
        self._stager = stager
        self._preemptor = preemptor
        self._auction = auction
        self._deadline_admission = DeadlineAdmission(plan, deadlines, booker, self._first_room_once_cleared)

    def admit(self, lease: Lease) -> None:
        plan = self._plan
        plan.touch(lease)
        quote = self._decide(lease, for_real=True)
        if quote and lease.price is not None and lease.request.bid is not None:
            plan.policies.observe(quote, lease.price, accepted=lease.outcome != "too dear")
        if lease.state == "rejected":
            return
        plan.leases[lease.id] = lease
        if lease.run:
            self._runner.launch(lease, lease.run)
        elif lease.request.kind == "best-effort":
            plan.enqueue(lease)
        else:
            lease.become("queued", plan.now)
            self._auction.note_arrival(lease)
            self._auction.enter(lease)

    def preview(self, lease: Lease) -> None:
        """Leaves the lease as `admit` would, and everything else as it was."""
        self._decide(lease, for_real=False)
        if lease.state != "rejected":
            lease.become("scheduled" if lease.runs else "queued", self._plan.now)

    def earliest_start(self, lease: Lease, after: int) -> int | None:
        """When the lease would first be accepted as a reservation."""
        plan = self._plan
        plan.newcomer = lease
        if why_impossible(plan.site, lease.demand):
            return None
        after = max(after, plan.now + plan.settings.boot_time)
        hindered = self._stager.image_of(lease) or self._runner.occupancy.overdue
        if not hindered and not self._preemptor.preemptible(plan.now, FOREVER):
            return self._first_room(lease, after)

        def accepted_from(time: int) -> bool:
            start = self._first_room(lease, time)
            return start is None or self._would_book(lease, start)

        # Where there is room, it may yet be too soon to clear it or to bring the image.
        first = self._first_room(lease, after)
        time = None if first is None else _first_second(accepted_from, first, FOREVER)
        return None if time is None else self._first_room(lease, time)

    def readmit(self, lease: Lease) -> bool:
        """Books a deadline lease that has lost its runs as if it were new."""
        return not lease.run and not lease.saved and self._deadline_admission.book(lease, preempt=True)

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

    def _decide(self, lease: Lease, for_real: bool) -> Quote | None:
        """Rejects the lease, books it, or leaves it to wait."""
        plan = self._plan
        plan.newcomer = lease
        lease.become("pending", plan.now)
        if reason := self._objection(lease):
            lease.become("rejected", plan.now, reason)
            return None
        if lease.request.kind == "best-effort" or self._auction.takes(lease):
            quote = quote_for(plan, lease, 0)
        else:
            booked, quote = self._book_at_a_price(lease, for_real)
            if not booked and not is_too_dear(lease):
                self._reject(lease)
        if is_too_dear(lease):
            lease.outcome = "too dear"
            lease.become("rejected", plan.now, reasons.too_dear(lease))
        return quote

    def _objection(self, lease: Lease) -> str:
        plan = self._plan
        reason = why_impossible(plan.site, lease.demand)
        if not reason and "admission" in plan.policies:
            reason = plan.policies.refusal(lease, plan.now)
        if (
            not reason
            and self._auction.takes(lease)
            and self._auction.is_too_late(lease, self._auction.first_round(lease))
        ):
            lease.outcome, reason = "missed", TOO_LATE
        return reason

    def _book_at_a_price(self, lease: Lease, for_real: bool) -> tuple[bool, Quote | None]:
        """A deadline lease that cannot afford to preempt may yet afford to wait."""
        plan, quote = self._plan, None
        for preempt in (True, False):
            self._preemptor.pause_vm_seconds = 0
            with plan.journal.trial() as trial:
                if not self._book(lease, preempt):
                    break
                quote = quote_for(plan, lease, self._preemptor.pause_vm_seconds)
                if is_too_dear(lease):
                    if lease.request.kind == "deadline" and lease.surcharge:
                        continue
                    break
                if for_real:
                    trial.keep()
                    return True, quote
                runs = [_copy(run) for run in (*lease.runs, *lease.later_runs)]
            lease.runs = runs
            return True, quote
        return False, quote

    def _book(self, lease: Lease, preempt: bool) -> bool:
        if lease.request.kind == "deadline":
            return self._deadline_admission.book(lease, preempt)
        first = self._plan.now + self._plan.settings.boot_time
        start = self.soonest_start(lease, first) if lease.request.start is None else lease.request.start
        if start is None or start < first:
            return False
        run = self._booker.run_for(lease, start)
        if booked := self._booker.book(lease, run):
            self._plan.journal.set(lease, "run", run)
            self._plan.journal.set(lease, "runs", [run])
        return booked

    def _would_book(self, lease: Lease, start: int, preempt: bool = True, end: int | None = None) -> bool:
        if end is not None and start >= end:
            return False
        with self._plan.journal.trial():
            return self._booker.book(lease, self._booker.run_for(lease, start, end), preempt)

    def _first_room_once_cleared(self, lease: Lease, after: int) -> int | None:
        plan, preemptor = self._plan, self._preemptor
        clearing = max((preemptor.seconds_to_clear(*each) for each in preemptor.preemptible(after, FOREVER)), default=0)
        return self._first_room(lease, max(after, plan.now + clearing + plan.settings.boot_time))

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

    def _reject(self, lease: Lease) -> None:
        plan = self._plan
        start = plan.now + plan.settings.boot_time if lease.request.start is None else lease.request.start
        if lease.request.kind == "deadline":
            start = max(start, plan.now + plan.settings.boot_time)
            reason = reasons.misses_deadline(lease, start)
            start = max(start - 1, latest_start(lease))
        else:
            reason = self._why_not(lease, start, self._booker.run_for(lease, start).booking)
        lease.earliest_start = self.earliest_start(lease, start + 1)
        lease.become("rejected", plan.now, reason)

    def _why_not(self, lease: Lease, start: int, booking: Booking) -> str:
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
                return reasons.why_no_room(plan.table, booking, self._booker.stuck_hosts(booking))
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


def why_impossible(site: Site, demand: Demand) -> str:
    if demand.impossible or len(demand.groups) == 1 or choose_hosts(site, demand, Load(NO_HOSTS, {})):
        return demand.impossible
    return "No way was found to fit these groups of VMs on the site together, even when it is empty."


def _copy(run: Run) -> Run:
    return replace(run, booking=replace(run.booking), steps=tuple(map(replace, run.steps)))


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
