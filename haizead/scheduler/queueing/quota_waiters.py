"""Keeps the order among leases that wait for the same quota, so that they need not hold up anyone else."""

from haizead.model.lease import Lease
from haizead.model.quotas import Quota
from haizead.scheduler.placement.quotas import short_quotas
from haizead.scheduler.state.scheduler_state import SchedulerState


class QuotaWaiters:
    """For one pass over the queue."""

    def __init__(self, state: SchedulerState) -> None:
        self._state = state
        self._awaited: set[Quota] = set()

    def lacking(self, lease: Lease, start: int) -> set[Quota]:
        end = start + self._state.overheads.hold_lengths(lease)[1]
        end = min(end, lease.future_booking.start) if lease.future_booking else end
        if self._state.table.totals_fit(lease.demand.quota, start, end):
            return set()
        return set(short_quotas(self._state.table, lease, start, end))

    def join(self, lacking: set[Quota]) -> None:
        self._state.journal.set(self, "_awaited", self._awaited | lacking)

    def must_yield(self, lease: Lease, lacking: set[Quota]) -> bool:
        """To an earlier lease that waits for a quota that it lacks too or, with no backfilling, needs any of."""
        state = self._state
        if state.settings.future_bookings:
            return not self._awaited.isdisjoint(lacking)
        return not self._awaited.isdisjoint(state.site.quotas.charged(lease.request.project, lease.demand.vms))
