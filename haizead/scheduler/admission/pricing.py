"""Prices a lease, and holds the price against its bid and its project's budget."""

from collections.abc import Sequence

from haizead.model.lease import Lease
from haizead.model.request import Request
from haizead.model.resources import CORE, totals_of
from haizead.model.settings import Settings
from haizead.plugins import Preempted, Quote
from haizead.policies.policy_runner import describe
from haizead.scheduler.placement import reasons
from haizead.scheduler.planning.preemption import Harm
from haizead.scheduler.state.scheduler_state import SchedulerState

HOUR_S = 3600
_RATED_UNITS = {"cpu": CORE, "memory": 1024, "disk": 1024}  # a core and a GiB


def set_price(state: SchedulerState, lease: Lease, harms: Sequence[Harm]) -> Quote | None:
    if "pricing" not in state.policies.roles:
        return None
    hours = lease.request.duration * lease.demand.vms / HOUR_S
    paused, lost = sum(harm.paused for harm in harms) / HOUR_S, sum(harm.lost for harm in harms) / HOUR_S
    victims = tuple(
        Preempted(lease=describe(harm.lease), paused_hours=harm.paused / HOUR_S, lost_hours=harm.lost / HOUR_S)
        for harm in harms
    )
    rate, extra = _rate_for(state.settings, lease), paused + lost * state.policies.has_flag("pricing", "lost_work")
    quote = Quote(
        lease=describe(lease), rate=rate, hours=hours, surcharge_hours=paused, lost_hours=lost, victims=victims
    )
    agreed = lease.price if lease.outcome == "won" else None
    price = max(state.policies.price(quote), agreed or 0.0)
    # A price that is just the bid has had nothing added.
    surcharge = 0 if price == lease.request.bid else round(price * extra / (hours + extra), 6)
    lease.annotate(price=price, surcharge=surcharge)
    return quote


def _rate_for(settings: Settings, lease: Lease) -> float:
    """Of an hour of one of its VMs, on average."""
    if not settings.rates:
        return settings.rate
    held = totals_of(lease.request.groups)
    hourly = sum(rate * held[name] / _RATED_UNITS.get(name, 1) for name, rate in settings.rates.items())
    return settings.rate + hourly / lease.demand.vms


def why_too_dear(state: SchedulerState, lease: Lease) -> str:
    if exceeds_bid(lease):
        return reasons.exceeds_bid(lease)
    return state.budgets.why_exceeded(lease, state.now) if state.site.projects.budgets else ""


def exceeds_bid(lease: Lease) -> bool:
    return lease.price is not None and lease.request.bid is not None and lease.price > lease.request.bid


def why_terms_cannot_improve(lease: Lease, wanted: Request) -> str:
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
