"""Goes through the queue: starts what fits, and keeps room for the first leases that do not."""

from collections import deque

from haizead.model.booking import FOREVER, Booking
from haizead.model.lease import Lease
from haizead.scheduler.plan import Plan
from haizead.scheduler.runner import Runner


class Backfiller:
    """One loop serves every kind of backfilling, which differ only in how many future bookings they allow."""

    def __init__(self, plan: Plan, runner: Runner) -> None:
        self._plan = plan
        self._runner = runner
        self._untried: deque[Lease] = deque()
        self._bookings_left = plan.settings.future_bookings
        self._blocked = False  # without backfilling, nobody passes a lease that does not fit
        self._next_booked_start = FOREVER

    def notice(self, lease: Lease) -> None:
        """A newcomer is tried on its own: with no room freed, those ahead of it would fail again."""
        self._untried.append(lease)

    def next_wakeup(self) -> int:
        plan, occupancy = self._plan, self._runner.occupancy
        if plan.queue and (plan.queue_may_move or self._untried):
            return plan.now + occupancy.is_clearing(plan.now)
        if occupancy.overdue and self._next_booked_start <= plan.now + 1:
            return FOREVER  # it waits for hosts to be cleared, and their report will wake us
        return self._next_booked_start if plan.future_booked else FOREVER

    def serve(self, most_leases: int) -> None:
        """Tries that many leases at most; the next call goes on from there."""
        plan, occupancy = self._plan, self._runner.occupancy
        if occupancy.overdue and occupancy.is_clearing(plan.now):
            return
        if plan.queue_may_move or self._next_booked_start <= plan.now:
            self._start_over()
        untried, table = self._untried, plan.table
        guards = table.guards
        while untried and most_leases and not self._blocked:
            lease = untried.popleft()
            if not self._bookings_left and plan.settings.future_bookings:
                if (table.present.free - lease.demand.total) & guards != guards or lease.state != "queued":
                    continue
                self._start_now(lease)
            elif lease.state == "queued":
                self._start_or_book(lease)
            most_leases -= 1
        if self._blocked:
            untried.clear()

    def _start_over(self) -> None:
        plan = self._plan
        if any(lease.future_booking and lease.future_booking.start < plan.now for lease in plan.future_booked.values()):
            # A booked start has slipped, so those behind it slip too rather than overtake it.
            for lease in list(plan.future_booked.values()):
                plan.drop_future_booking(lease)
        plan.queue_may_move = self._blocked = False
        self._untried = deque(plan.queue)
        self._bookings_left = plan.settings.future_bookings
        self._next_booked_start = FOREVER

    def _start_or_book(self, lease: Lease) -> None:
        booking = lease.future_booking
        if booking:
            self._move_up(lease, booking)
        elif not self._start_now(lease):
            self._blocked = not self._bookings_left
            if self._bookings_left:
                self._book(lease)
        if booking := lease.future_booking:
            self._bookings_left -= 1
            self._next_booked_start = min(self._next_booked_start, booking.start)

    def _start_now(self, lease: Lease) -> bool:
        if booking := self._place_now(lease):
            self._launch(lease, booking)
        return bool(booking)

    def _place_now(self, lease: Lease) -> Booking | None:
        plan = self._plan
        booking = Booking(lease.id, plan.now, plan.now + lease.request.duration, lease.demand)
        return booking if plan.placer.place(booking, self._runner.occupancy.overdue_hosts()) else None

    def _launch(self, lease: Lease, booking: Booking) -> None:
        if lease.future_booking:
            lease.future_booking = None
            del self._plan.future_booked[lease.id]
        self._plan.dequeue(lease)
        self._runner.launch(lease, booking)

    def _book(self, lease: Lease) -> None:
        plan = self._plan
        booking = Booking(lease.id, plan.now + 1, plan.now + 1 + lease.request.duration, lease.demand)
        if plan.placer.book_earliest(booking):
            lease.future_booking = booking
            plan.future_booked[lease.id] = lease
            if lease.first_expected_start is None:
                lease.first_expected_start = booking.start
            plan.touch(lease)

    def _move_up(self, lease: Lease, booking: Booking) -> None:
        """Starts or rebooks the lease sooner if it can. Its booking never gets later unless hosts are overdue."""
        plan, table, now = self._plan, self._plan.table, self._plan.now
        booked_start, duration = booking.start, booking.end - booking.start
        soonest = table.earliest_by_totals(lease.demand.total, duration, now, booked_start)
        if soonest >= booked_start > now:
            return
        if booked_start <= now and booking.placement and not self._runner.occupancy.overdue:
            self._launch(lease, booking)
            return
        with plan.journal.trial() as trial:
            table.remove(booking)
            sooner = self._place_now(lease) if soonest <= now else None
            if not sooner:
                soonest = max(soonest, now + 1)
                sooner = Booking(lease.id, soonest, soonest + duration, lease.demand, booking.placement)
                if not plan.placer.book_earliest(sooner, booked_start if booked_start > now else FOREVER):
                    return
            trial.keep()
        if sooner.start == now:
            self._launch(lease, sooner)
        else:
            lease.future_booking = sooner
            plan.touch(lease)
