"""Prices a lease, when it is asked for and when it is changed."""

from collections.abc import Sequence
from typing import NamedTuple

from haizead.accounting.charges import cost_so_far, further_cost_of, price_taken_up
from haizead.accounting.tries import is_own_preemption, tries_of
from haizead.model.lease import Lease
from haizead.model.projects import Projects
from haizead.model.request import Request
from haizead.model.resources import CORE, totals_of
from haizead.model.run import RunUp
from haizead.model.settings import Settings
from haizead.plugins import Preempted, Quote
from haizead.policies.policy_runner import PolicyRunner, describe

HOUR_S = 3600
_RATED_UNITS = {"cpu": CORE, "memory": 1024, "disk": 1024}  # a core and a GiB


class Harm(NamedTuple):
    """What a victim pays, in VM-seconds."""

    lease: Lease
    paused: int
    lost: int


class Terms(NamedTuple):
    """What a lease had agreed to before a change."""

    request: Request
    for_time: float
    surcharge: float
    further_cost: float
    taken_up: float  # the price of all that it has started on, or 0


class Prices:
    def __init__(self, settings: Settings, projects: Projects, policies: PolicyRunner) -> None:
        self._projects = projects
        self._settings = settings
        self._policies = policies
        self.are_set = "pricing" in policies.roles

    def set_price(self, lease: Lease, harms: Sequence[Harm], before: Terms | None = None) -> Quote | None:
        if not self.are_set:
            return None
        quote = self._quote(lease, harms)
        agreed = lease.bill.price if lease.outcome == "won" else None
        price = max(self._policies.price(quote), agreed or 0.0)
        extra = quote.surcharge_hours
        if self._policies.has_flag("pricing", "lost_work"):
            extra += quote.lost_hours
        # A price that is just the bid has had nothing added.
        surcharge = 0 if price == lease.request.bid else round(price * extra / (quote.hours + extra), 6)
        further_cost = self.further_cost_to(lease, [harm.lease for harm in harms]) if harms else 0
        lease.set_bill(price=price, surcharge=surcharge, further_cost=further_cost)
        if before:
            _carry_over(lease, before)
        return quote

    def further_cost_to(self, lease: Lease, victims: Sequence[Lease]) -> float:
        """What the lease's project pays for the work that these will do again."""
        request = lease.request
        own = (each for each in dict.fromkeys(victims) if is_own_preemption(each.request, request, self._projects))
        return round(sum(map(further_cost_of, own)), 6)

    def before_change(self, lease: Lease, now: int) -> Terms:
        """Notes what its tries have run up, so that no later price lowers that."""
        if lease.bill.price is None:
            return Terms(lease.request, 0, 0, 0, 0)
        for each in tries_of(lease):
            if each.fate != "site":
                lease.note_run_up(each.runs[0], RunUp(each.seconds(now), float(cost_so_far(lease, each, now))))
        taken_up = price_taken_up(lease) if lease.has_started else 0
        return Terms(
            lease.request,
            lease.bill.price - lease.bill.surcharge,
            lease.bill.surcharge,
            lease.bill.further_cost,
            taken_up,
        )

    def _quote(self, lease: Lease, harms: Sequence[Harm]) -> Quote:
        victims = tuple(
            Preempted(lease=describe(harm.lease), paused_hours=harm.paused / HOUR_S, lost_hours=harm.lost / HOUR_S)
            for harm in harms
        )
        return Quote(
            lease=describe(lease),
            rate=self._rate_for(lease),
            hours=lease.request.duration * lease.demand.vms / HOUR_S,
            surcharge_hours=sum(harm.paused for harm in harms) / HOUR_S,
            lost_hours=sum(harm.lost for harm in harms) / HOUR_S,
            victims=victims,
        )

    def _rate_for(self, lease: Lease) -> float:
        """Of an hour of one of its VMs, on average."""
        settings = self._settings
        if not settings.rates:
            return settings.rate
        held = totals_of(lease.request.groups)
        hourly = sum(rate * held[name] / _RATED_UNITS.get(name, 1) for name, rate in settings.rates.items())
        return settings.rate + hourly / lease.demand.vms


def _carry_over(lease: Lease, before: Terms) -> None:
    """What it owes for its victims is still owed, and a shorter lease costs no more."""
    assert lease.bill.price is not None
    price = lease.bill.price
    if is_only_shorter(lease.request, before.request):
        price = min(price, before.for_time + lease.bill.surcharge)
    peak = max(lease.bill.peak_price, before.taken_up) + lease.bill.surcharge
    lease.set_bill(
        price=round(price + before.surcharge, 6) if before.surcharge else price,
        surcharge=round(lease.bill.surcharge + before.surcharge, 6),
        further_cost=round(lease.bill.further_cost + before.further_cost, 6),
    )
    if before.taken_up:
        lease.set_bill(peak_price=peak if peak > price_taken_up(lease) else 0)


def total_cost(leases: Sequence[Lease]) -> float:
    """What booking them adds to their project's bill."""
    return round(sum((lease.bill.price or 0) + lease.bill.further_cost for lease in leases), 6)


def is_only_shorter(wanted: Request, old: Request) -> bool:
    return wanted.duration <= old.duration and wanted == old._replace(duration=wanted.duration, end=wanted.end)


def why_above_bid(lease: Lease) -> str:
    if lease.bill.price is None or lease.request.bid is None or lease.bill.price <= lease.request.bid:
        return ""
    part = f", of which {lease.bill.surcharge:.10g} is for preempting other leases," if lease.bill.surcharge else ""
    return f"Its price of {lease.bill.price:.10g}{part} is above its bid of {lease.request.bid:.10g}."


def why_terms_cannot_improve(lease: Lease, wanted: Request) -> str:
    """Why the change would get the lease better terms than were agreed, if it would."""
    old = lease.request
    if lease.outcome == "won":
        if (wanted.bid or 0) < (old.bid or 0):
            return "It has won the auction, so its bid cannot be lowered."
        if wanted.duration > old.duration or (wanted.start, wanted.groups) != (old.start, old.groups):
            return "It has won the auction for this start, size and duration. For anything else, make a new bid."
    is_underbid = wanted.bid != old.bid and wanted.bid is not None and wanted.bid < (lease.bill.price or 0)
    if is_underbid and any(run.occupied is not None for run in lease.runs):
        return f"It has started, so its bid cannot go below the agreed price of {lease.bill.price:.10g}."
    return ""
