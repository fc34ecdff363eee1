"""Expected starts of queued leases, if every lease takes all the time that it asked for and no other arrives."""

from collections import deque

from haizead.model.booking import Booking
from haizead.model.lease import Lease
from haizead.scheduler.placer import Placer
from haizead.scheduler.plan import Plan

# Further down the queue a lease is not expected to pass the one before it, which keeps long queues cheap.
GAP_SEEKERS = 200


class Forecast:
    """Books the queue, in order, on a copy of the plan. It can be worked out in parts while the plan moves on."""

    def __init__(self, plan: Plan) -> None:
        self.starts: dict[int, int] = {}
        self._table = plan.table.outline()
        self._placer = Placer(self._table, lambda _: None)
        self._gap_seekers = GAP_SEEKERS if plan.settings.future_bookings else 0
        self._now = self._previous_start = plan.now
        self._waiting: deque[Lease] = deque()
        for lease in plan.queue:
            if lease.future_booking:
                self.starts[lease.id] = max(lease.future_booking.start, plan.now)
            else:
                self._waiting.append(lease)

    def include(self, newcomer: Lease) -> None:
        self._waiting.append(newcomer)

    def work_towards(self, lease_id: int, most_leases: int) -> bool:
        """Whether the forecast has got as far as that lease, or to the end of the queue."""
        while self._waiting and lease_id not in self.starts:
            if not most_leases:
                return False
            most_leases -= 1
            self._book(self._waiting.popleft())
        return True

    def _book(self, lease: Lease) -> None:
        if self._gap_seekers:
            self._gap_seekers -= 1
            after = self._now
        else:
            after = self._previous_start
            self._table.advance(after)
        booking = Booking(lease.id, after, after + lease.request.duration, lease.demand)
        if self._placer.book_earliest(booking):
            self.starts[lease.id] = booking.start
            self._previous_start = max(self._previous_start, booking.start)
