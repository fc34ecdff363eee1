"""`site.usage`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from msgspec import convert
from msgspec.structs import replace

from haizead.accounting.usage import Totals
from haizead.features.usage import shapes
from haizead.features.users.interface import Users
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.usage_view import budget_view, months_of, totals_view, usage_views
from haizead.formats.values import EARLIEST_TIME
from haizead.model.identities import name_of
from haizead.runtime.caller import Caller
from haizead.runtime.commands import Commands
from haizead.runtime.lookup import Lookup
from haizead.runtime.method import method

USUAL_PERIOD_S = 30 * 86400
MOST_MONTHS = 120


class UsageApi:
    def __init__(self, engine: Commands, lookup: Lookup, users: Users) -> None:
        self._engine = engine
        self._lookup = lookup
        self._users = users

    @method("site.usage", "GET /usage")
    async def _usage(self, fields: shapes.UsageQuestion, caller: Caller) -> shapes.Usage:
        """Returns {start, end, projects}: the share, quota, budget, use and charges of each, by default in the last 30
        days. With by, which is user, month or both, it adds rows for those. Months are those of zone, or of UTC."""
        engine, by = self._engine, fields.by
        async with engine.command(caller):
            start, end = _period(fields, engine.manager.now)
        months = [*islice(months_of(max(0, start), end, fields.zone), MOST_MONTHS + 1)] if "month" in by else []
        if len(months) > MOST_MONTHS:
            raise InputError(f"start: a report by month has at most {MOST_MONTHS} of them")
        whole, *monthly = await self._lookup.usage(caller, [(start, end), *(month[1:] for month in months)])
        tree = self._lookup.projects_ever()
        views = await engine.in_background(lambda: usage_views(tree, ((name, each) for name, _, each in whole)))
        projects = [shapes.ProjectUse(**view) for view in views if caller.may_use(view["project"])]
        for use in projects:
            if budget := tree.budgets.get(use.project):
                view = budget_view(use.project, budget, engine.manager.view.budgets, engine.manager.now)
                use.budget = convert(view, shapes.Budget)
        report = shapes.Usage(values.iso_time(start), values.iso_time(end), projects)
        if not by:
            return report
        parts = [*zip([month[0] for month in months], monthly, strict=True)] if "month" in by else [("", whole)]
        rows = await engine.in_background(lambda: [*_rows(parts, "user" in by, caller)])
        return replace(report, rows=await engine.in_slices(caller, map(self._with_name, rows)))

    def _with_name(self, row: shapes.UsageRow) -> shapes.UsageRow:
        """Each who has had a name has rows of their own."""
        if not row.user:
            return row
        return replace(row, user=name_of(row.user), user_has_left=self._users.has_left_the_site(row.user) or None)


def _period(fields: shapes.UsageQuestion, now: int) -> tuple[int, int]:
    end = now if fields.end == "now" else fields.end
    if fields.start is None:
        return max(EARLIEST_TIME, end - USUAL_PERIOD_S), end
    if (start := now if fields.start == "now" else fields.start) > end:
        raise InputError("start: must not be after the end")
    return start, end


def _rows(
    parts: Sequence[tuple[str, list[tuple[str, str, Totals]]]], by_user: bool, caller: Caller
) -> Iterator[shapes.UsageRow]:
    for month, amounts in parts:
        sums: dict[tuple[str, str], Totals] = defaultdict(Totals)
        for project, user, totals in amounts:
            if caller.may_use(project) and any(totals):
                key = project, user if by_user else ""
                sums[key] = sums[key].plus(totals)
        for (project, user), totals in sorted(sums.items()):
            figures: dict[str, Any] = totals_view(totals)
            yield shapes.UsageRow(month=month or None, project=project, user=user if by_user else None, **figures)
