"""Has a policy put the queue in order."""

from collections import defaultdict
from operator import attrgetter

from haizead.model.lease import Lease
from haizead.policies.policy_runner import describe
from haizead.scheduler.placement.policy_views import site_for_policies
from haizead.scheduler.state.queue import queue_key
from haizead.scheduler.state.scheduler_state import SchedulerState

_by_arrival = attrgetter("id")


def reorder_queue(state: SchedulerState) -> int:
    """Returns how many leases the policy saw. One that has been overtaken loses its future booking."""
    booked = sorted(state.queue.future_booked.values(), key=queue_key)
    shown, unseen = _split(sorted(state.queue.waiting, key=_by_arrival), state.policies.depth())
    for lease in unseen:
        if lease.rank:
            lease.set_rank(0)
    # Those that have a run will be back, and want their turn, if it is cut short.
    returning = [lease for lease in state.leases.adjustable.values() if not lease.traits.is_promise]
    leases = sorted(shown + returning, key=_by_arrival)
    order = state.policies.order("queue_order", list(map(describe, leases)), site_for_policies(state, leases))
    for rank, position in enumerate(order, -len(leases)):
        leases[position].set_rank(rank)
    state.queue.reorder(sorted(shown, key=queue_key) + unseen)
    kept = next((place for place, lease in enumerate(booked) if lease is not state.queue.waiting[place]), len(booked))
    for lease in booked[kept:]:
        state.queue.drop_future_booking(lease)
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
