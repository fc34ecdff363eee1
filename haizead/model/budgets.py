"""What each project that has a budget has spent of it, and has booked."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from haizead.model.journal import Journal
from haizead.model.lease import Lease
from haizead.model.projects import Budget, Projects
from haizead.model.resources import CORE, totals_of
from haizead.model.site import Site
from haizead.model.states import FINAL
from haizead.model.usage import Totals, uses_of, within

_UNITS = CORE * 3600, 10**6  # in a CPU-hour, and in one of money


class Spending(NamedTuple):
    """In whole small units, so that sums come out the same in any order."""

    cpu_hours: int = 0
    charges: int = 0

    @classmethod
    def of(cls, totals: Totals) -> "Spending":
        return cls(round(totals.cpu - totals.lost_cpu), round(totals.charges * _UNITS[1]))

    def plus(self, other: "Spending", times: int = 1) -> "Spending":
        return Spending(self.cpu_hours + times * other.cpu_hours, self.charges + times * other.charges)

    def in_user_units(self) -> dict[str, float]:
        return {name: amount / unit for name, amount, unit in zip(self._fields, self, _UNITS, strict=True)}


_NOTHING = Spending()


def spent_in(projects: Projects, usage: Callable[[int, int], Iterable[tuple[str, Totals]]]) -> dict[str, Spending]:
    """`usage` gives the settled leases' totals for a period, by project."""
    spent: dict[str, Spending] = defaultdict(Spending)
    for period in {(budget.start, budget.end) for budget in projects.budgets.values()}:
        for name, totals in usage(*period):
            for project in projects.lineage(name):
                if project.budget and (project.budget.start, project.budget.end) == period:
                    spent[project.name] = spent[project.name].plus(Spending.of(totals))
    return dict(spent)


class Budgets:
    def __init__(self, site: Site, spent: Mapping[str, Spending], journal: Journal) -> None:
        self._site = site
        self._journal = journal
        self._claims: dict[int, dict[str, Spending]] = {}  # of each unsettled lease, on each budget above it
        self.spent = dict(spent)  # by settled leases
        self.booked: dict[str, Spending] = {}

    def count(self, lease: Lease, now: int) -> None:
        """As it is now. A settled lease is counted once."""
        old, new = self._claims.get(lease.id, {}), self._claims_of(lease, now)
        if new == old and not lease.settled:
            return
        self._journal.delete(self._claims, lease.id)
        if not lease.settled:
            self._journal.put(self._claims, lease.id, new)
        self._add(self.booked, old, -1)
        self._add(self.spent if lease.settled else self.booked, new, 1)

    def why_exceeded(self, lease: Lease, now: int) -> str:
        """A lease that asks for no more than it has is never refused, even if the budget has been cut."""
        for name, claim in self._claims_of(lease, now).items():
            own, budget = self._claims.get(lease.id, {}).get(name, _NOTHING), self._site.projects.budgets[name]
            taken = self.spent.get(name, _NOTHING).plus(self.booked.get(name, _NOTHING)).plus(own, -1)
            words = "CPU-hours", "in charges"
            for most, wanted, had, used, unit, what in zip(budget[:2], claim, own, taken, _UNITS, words, strict=True):
                if most is not None and wanted > max(had, left := max(0, round(most * unit) - used)):
                    return (
                        f"It needs {_spelled(wanted / unit)} {what}, and project {name} has {_spelled(left / unit)} "
                        f"left of its budget of {_spelled(most)}, counting what is booked."
                    )
        return ""

    def _claims_of(self, lease: Lease, now: int) -> dict[str, Spending]:
        lineage = self._site.projects.lineage(lease.request.project)
        return {each.name: self._claim(lease, each.budget, now) for each in lineage if each.budget}

    def _claim(self, lease: Lease, budget: Budget, now: int) -> Spending:
        if lease.state in FINAL:
            totals = Totals()
            for use in uses_of(lease, self._site, now):
                totals = totals.plus(within(use, budget.start, budget.end))
            return Spending.of(totals)
        start = lease.runs[0].start if lease.runs else max(now, lease.request.start or 0)
        seconds = max(0, min(budget.end, start + lease.work) - max(budget.start, start))
        price = max(lease.price or 0, lease.peak_price) * bool(seconds)
        return Spending.of(Totals(cpu=totals_of(lease.request.groups)["cpu"] * seconds, charges=price))

    def _add(self, accounts: dict[str, Spending], claims: Mapping[str, Spending], times: int) -> None:
        for name, claim in claims.items():
            total = accounts.get(name, _NOTHING).plus(claim, times)
            self._journal.delete(accounts, name)
            if total != _NOTHING:
                self._journal.put(accounts, name, total)


def _spelled(amount: float) -> str:
    return f"{amount:,.6f}".rstrip("0").rstrip(".") if amount < 1 else f"{round(amount, 2):,.15g}"
