"""Has a policy put the queue in order."""

from collections import defaultdict
from operator import attrgetter

from haizead.model.lease import Lease
from haizead.policies.door import describe
from haizead.scheduler.planning.plan import Plan, queue_key
from haizead.scheduler.planning.site_view import site_for_policies

_by_arrival = attrgetter("id")


def reorder_queue(plan: Plan) -> int:
    """Returns how many leases the policy saw. One that has been overtaken loses its future booking."""
    booked = sorted(plan.future_booked.values(), key=queue_key)
    shown, unseen = _split(sorted(plan.queue, key=_by_arrival), plan.policies.depth())
    for lease in unseen:
        if lease.rank:
            plan.journal.set(lease, "rank", 0)
    # Those that have a run will be back, and want their turn, if it is cut short.
    returning = [lease for lease in plan.adjustable.values() if lease.request.kind == "best-effort"]
    leases = sorted(shown + returning, key=_by_arrival)
    order = plan.policies.order("queue_order", list(map(describe, leases)), site_for_policies(plan, leases))
    for rank, position in enumerate(order, -len(leases)):
        plan.journal.set(leases[position], "rank", rank)
    plan.queue[:] = sorted(shown, key=queue_key) + unseen
    kept = next((place for place, lease in enumerate(booked) if lease is not plan.queue[place]), len(booked))
    for lease in booked[kept:]:
        plan.drop_future_booking(lease)
    return len(shown)


def _split(leases: list[Lease], depth: int | None) -> tuple[list[Lease], list[Lease]]:
    if depth is None or len(leases) <= depth:
        return leases, []
    shown, unseen = [], []
    counts: dict[str, int] = defaultdict(int)
    for lease in leases:
        if counts[lease.request.project] < depth:
            counts[lease.request.project] += 1
            shown.append(lease)
        else:
            unseen.append(lease)
    return shown, unseen
