"""Prices a lease, and holds the price against its bid."""

from haizead.model.lease import Lease
from haizead.plugins import Quote
from haizead.policies.door import describe
from haizead.scheduler.planning.plan import Plan

HOUR_S = 3600


def quote_for(plan: Plan, lease: Lease, pause_vm_seconds: int) -> Quote | None:
    """Sets the lease's price. `pause_vm_seconds` is what its victims will spend in suspending and resuming."""
    if "pricing" not in plan.policies.roles:
        return None
    hours, extra = lease.request.duration * lease.demand.vms / HOUR_S, pause_vm_seconds / HOUR_S
    quote = Quote(lease=describe(lease), rate=plan.settings.rate, hours=hours, surcharge_hours=extra)
    lease.price = plan.policies.price(quote)
    # A price that is just the bid has had nothing added.
    lease.surcharge = 0 if lease.price == lease.request.bid else round(lease.price * extra / (hours + extra), 6)
    return quote


def is_too_dear(lease: Lease) -> bool:
    return lease.price is not None and lease.request.bid is not None and lease.price > lease.request.bid
