"""The figures of a run for each project."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from haizead.accounting.usage import Totals, uses_of, within
from haizead.formats.usage_view import usage_views
from haizead.model.booking import FOREVER
from haizead.model.lease import Lease
from haizead.model.site import Site
from haizead.simulation.fairness import Fairness
from haizead.simulation.summary import Summary

_OUTCOMES = (
    "leases",
    "done",
    "rejected",
    "failed",
    "mean_wait",
    "max_wait",
    "mean_total_wait",
    "mean_bounded_slowdown",
)


class ProjectSummary:
    def __init__(self, site: Site, warm_at: int = 0) -> None:
        self._site = site
        self._totals: dict[str, Totals] = defaultdict(Totals)
        self._summaries: dict[str, Summary] = defaultdict(lambda: Summary(site, Counter(), warm_at=warm_at))
        self._fairness = Fairness(site)

    def add(self, leases: Iterable[Lease]) -> None:
        for lease in leases:
            name = lease.request.project
            for project in self._site.projects.lineage(name):
                self._summaries[project.name].add([lease])
            totals = self._totals[name]
            for use in uses_of(lease, self._site, FOREVER):
                totals = totals.plus(within(use, -1, FOREVER))
            self._totals[name] = totals
            self._fairness.add(lease)

    def figures(self) -> dict[str, Any]:
        projects = {}
        for view in usage_views(self._site.projects, self._totals.items()):
            name = view.pop("project")
            outcomes = self._summaries[name].figures()
            projects[name] = view | {key: outcomes[key] for key in _OUTCOMES if key in outcomes}
        index = self._fairness.index()
        return {"projects": projects} | ({} if index is None else {"fairness_index": index})
