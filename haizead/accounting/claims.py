"""What one lease takes of one budget."""

from typing import NamedTuple

from haizead.accounting.charges import charge_if_finished, charge_of, further_cost_of
from haizead.accounting.tries import is_to_be_stopped_by_own_project
from haizead.accounting.usage import Stay, Totals, stays_of
from haizead.model.lease import Lease
from haizead.model.projects import Budget
from haizead.model.resources import CORE, totals_of
from haizead.model.states import FINAL

UNITS = CORE * 3600, 10**6  # in a CPU-hour, and in one of money


class Spending(NamedTuple):
    """In whole small units, so that sums come out the same in any order."""

    cpu_hours: int = 0
    charges: int = 0

    @classmethod
    def of(cls, totals: Totals) -> "Spending":
        return cls(round(totals.cpu - totals.lost_cpu), round(totals.charges * UNITS[1]))

    def plus(self, other: "Spending") -> "Spending":
        return Spending(self.cpu_hours + other.cpu_hours, self.charges + other.charges)

    def minus(self, other: "Spending") -> "Spending":
        return Spending(self.cpu_hours - other.cpu_hours, self.charges - other.charges)

    def in_user_units(self) -> dict[str, float]:
        return {name: amount / unit for name, amount, unit in zip(self._fields, self, UNITS, strict=True)}


NOTHING = Spending()


class Claim(NamedTuple):
    firm: Spending = NOTHING  # what it has held, and what it may hold without being asked again
    queued: Spending = NOTHING  # the rest of its work, whenever that comes
    asked: Spending = NOTHING  # all that falls in the period, if it goes on as soon as it can
    late: int = 0  # CPU time after the period


def claim_of(lease: Lease, budget: Budget, start: int, refund: float) -> Claim:
    """`start` is the soonest that work could begin which has no time of its own yet."""
    run = lease.run
    is_leaving = run is not None and run.phase in ("suspending", "stopping")
    if lease.state in FINAL or (run and is_leaving and run.ending == "finish" and not run.lost):
        held = _as_if_ended(lease, budget, start, refund)
        return Claim(firm=held, asked=held)
    rest = _rest_of_its_work(lease, budget, start, is_leaving)
    cpu = totals_of(lease.request.groups)["cpu"]
    whole = _spending(lease, budget, stays_of(lease, start, rest), charge_if_finished(lease))
    last_end = max(rest.end, lease.request.deadline or rest.end)
    late = cpu * max(0, min(rest.end - rest.start, last_end - budget.end))
    if not lease.traits.is_promise and (is_leaving or not run):
        held = _as_if_ended(lease, budget, start, refund)
        unpaid = max(0, round(charge_if_finished(lease) * UNITS[1]) - held.charges)
        return Claim(held, Spending(cpu * lease.work_left, unpaid), whole, late)
    if not run or not is_to_be_stopped_by_own_project(lease):
        return Claim(whole, NOTHING, whole, late)
    if lease.traits.has_deadline:  # its stop may be put off, and its second try is promised
        whole = whole.plus(Spending(cpu * lease.work, round((lease.bill.price or 0) * UNITS[1])))
        return Claim(whole, NOTHING, whole, late)
    again = Spending(cpu * (lease.work - lease.work_left + run.end - run.work_start), 0)
    return Claim(whole, again._replace(charges=round(further_cost_of(lease) * UNITS[1])), whole, late)


def _rest_of_its_work(lease: Lease, budget: Budget, start: int, is_leaving: bool) -> Stay:
    """From the start of its present or next run, as if nothing cut that short."""
    run, request = lease.run, lease.request
    start = run.work_start if run and not is_leaving else max(start, request.start or start)
    if request.deadline is not None:  # it may be moved into the period
        start = max(start, min(budget.start, request.deadline - lease.work_left))
    end = run.end if run and not is_leaving and not lease.traits.can_wait else start + lease.work_left
    return Stay(start, max(start, end), lease.demand.vms)


def _as_if_ended(lease: Lease, budget: Budget, now: int, refund: float) -> Spending:
    return _spending(lease, budget, stays_of(lease, now), charge_of(lease, now, refund))


def _spending(lease: Lease, budget: Budget, stays: list[Stay], charge: float) -> Spending:
    cpu_per_vm = totals_of(lease.request.groups)["cpu"] / lease.demand.vms
    cpu = sum(
        cpu_per_vm * stay.vms * max(0, min(budget.end, stay.end) - max(budget.start, stay.start))
        for stay in stays
        if not stay.is_lost
    )
    # A charge falls at the end of the work. Until the lease is over, that may come at any time.
    falls_within = stays and stays[-1].end > budget.start
    falls_within = falls_within and (stays[-1].end if lease.state in FINAL else stays[0].start + 1) <= budget.end
    return Spending.of(Totals(cpu=cpu, charges=charge if falls_within else 0))
