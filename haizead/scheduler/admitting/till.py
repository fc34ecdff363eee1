"""Prices a lease, and holds the price against its bid."""

from haizead.model.lease import Lease
from haizead.model.request import Request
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
    agreed = lease.price if lease.outcome == "won" else None
    lease.price = max(plan.policies.price(quote), agreed or 0.0)
    # A price that is just the bid has had nothing added.
    lease.surcharge = 0 if lease.price == lease.request.bid else round(lease.price * extra / (hours + extra), 6)
    return quote


def is_too_dear(lease: Lease) -> bool:
    return lease.price is not None and lease.request.bid is not None and lease.price > lease.request.bid


def why_terms_stand(lease: Lease, wanted: Request) -> str:
    """Why the change would get the lease better terms than were agreed, if it would."""
    old = lease.request
    if lease.outcome == "won":
        if (wanted.bid or 0) < (old.bid or 0):
            return "It has won the auction, so its bid cannot be lowered."
        if wanted.duration > old.duration or (wanted.start, wanted.groups) != (old.start, old.groups):
            return "It has won the auction for this start, size and duration. For anything else, make a new bid."
    is_underbid = wanted.bid != old.bid and wanted.bid is not None and wanted.bid < (lease.price or 0)
    if is_underbid and any(run.occupied is not None for run in lease.runs):
        return f"It has started, so its bid cannot go below the agreed price of {lease.price:.10g}."
    return ""
