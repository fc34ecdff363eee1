"""Projects and their use, as users see them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from math import prod
from typing import Any
from zoneinfo import ZoneInfo

from haizead.accounting.budgets import Budgets
from haizead.accounting.claims import NOTHING, Spending
from haizead.accounting.usage import Totals
from haizead.formats.values import iso_time
from haizead.model.booking import FOREVER
from haizead.model.projects import Budget, Project, Projects
from haizead.model.resources import CORE, in_user_units

HOUR_S = 3600


def usage_views(projects: Projects, amounts: Iterable[tuple[str, Totals]]) -> list[dict[str, Any]]:
    """In the order of the tree. A project's figures include its children's."""
    totals: dict[str, Totals] = defaultdict(Totals, dict.fromkeys(projects.listed, Totals()))
    in_all = 0.0
    for name, each in amounts:
        in_all += each.share
        for project in projects.lineage(name):
            totals[project.name] = totals[project.name].plus(each)
    lines = {name: list(projects.lineage(name)) for name in totals}
    sibling_weights: dict[str | None, float] = defaultdict(float)
    for project, *_ in lines.values():
        if projects.allows(project.name):
            sibling_weights[project.parent] += project.weight
    views = []
    for line in sorted(lines.values(), key=lambda line: [project.name for project in reversed(line)]):
        share = 0.0  # of one that has left
        if projects.allows(line[0].name):
            share = prod(project.weight / sibling_weights[project.parent] for project in line)
        views.append(_view(line[0], share, totals[line[0].name], in_all))
    return views


def _view(project: Project, share: float, totals: Totals, in_all: float) -> dict[str, Any]:
    others = {name: getattr(project, name) for name in ("longest_lease", "book_ahead", "kept_disks", "own_images")}
    shares = {"share": share, "used_share": totals.share / in_all if in_all else 0}
    return {
        "project": project.name,
        **({"parent": project.parent} if project.parent else {}),
        "weight": project.weight,
        "quota": in_user_units(project.quota) | {name: limit for name, limit in others.items() if limit is not None},
        **_rounded(shares),
        **totals_view(totals),
    }


def totals_view(totals: Totals) -> dict[str, float]:
    hours = {"vm_hours": totals.vms, "cpu_hours": totals.cpu / CORE, "memory_gib_hours": totals.memory / 1024}
    return _rounded({name: seconds / HOUR_S for name, seconds in hours.items()} | {"charges": totals.charges})


def budget_view(project: str, budget: Budget, budgets: Budgets, now: int) -> dict[str, Any]:
    """What is `left` counts what is booked, as well as what is spent."""
    spent, booked = budgets.spent.get(project, NOTHING).in_user_units(), budgets.booked(project, now).in_user_units()
    view: dict[str, Any] = {
        name: _rounded({"limit": most, "spent": spent[name], "booked": booked[name]})
        | _rounded({"left": max(0, most - spent[name] - booked[name]) if now < budget.end else 0})
        for name in Spending._fields
        if (most := getattr(budget, name)) is not None
    }
    bounds = ("from", budget.start), ("until", budget.end)
    return view | {name: iso_time(time) for name, time in bounds if abs(time) != FOREVER}


def months_of(start: int, end: int, zone: str) -> Iterator[tuple[str, int, int]]:
    """The part of the period that is in each, on that zone's calendar."""
    clocks = ZoneInfo(zone)
    while start < end:
        day = datetime.fromtimestamp(start, clocks)
        following = datetime(day.year + day.month // 12, day.month % 12 + 1, 1, tzinfo=clocks)
        yield f"{day:%Y-%m}", start, (start := min(end, int(following.timestamp())))


def _rounded(figures: dict[str, float]) -> dict[str, float]:
    return {name: round(float(figure), 6) for name, figure in figures.items()}
