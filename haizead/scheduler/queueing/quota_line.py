"""Keeps the order among leases that wait for the same quota, so that they need not hold up anyone else."""

from haizead.model.lease import Lease
from haizead.model.quotas import Quota
from haizead.scheduler.planning.plan import Plan
from haizead.scheduler.planning.quotas import short_quotas


class QuotaLine:
    """For one pass over the queue."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._awaited: set[Quota] = set()

    def lacking(self, lease: Lease, start: int) -> set[Quota]:
        end = start + self._plan.overheads.hold_lengths(lease)[1]
        end = min(end, lease.future_booking.start) if lease.future_booking else end
        if self._plan.table.totals_fit_until(lease.demand.quota, start, end) >= end:
            return set()
        return set(short_quotas(self._plan.table, lease, start, end))

    def join(self, lacking: set[Quota]) -> None:
        self._awaited |= lacking

    def must_yield(self, lease: Lease, lacking: set[Quota]) -> bool:
        """To an earlier lease that waits for a quota that it lacks too or, with no backfilling, needs any of."""
        plan = self._plan
        wanted = lacking if plan.settings.future_bookings else plan.site.quotas.binding(lease.request.project)
        return not self._awaited.isdisjoint(wanted)
