"""The figures of a run, gathered lease by lease."""

from collections import Counter
from functools import lru_cache
from typing import Any

from haizead.model.lease import Lease
from haizead.model.resources import Group, totals_of
from haizead.model.site import Site

SLOWDOWN_FLOOR_S = 10


class Summary:
    def __init__(self, site: Site, skipped: Counter[str], origin: int = 0) -> None:
        self._origin = origin
        self._site_cpu = site.totals["cpu"]
        self._skipped = skipped
        self._states: Counter[str] = Counter()
        self._first_arrival: int | None = None
        self._makespan = self._best_effort_end = origin
        self._cpu_seconds = 0
        self._best_effort = self._total_wait = self._longest_wait = self._preemptions = 0
        self._total_slowdown = 0.0

    def add(self, lease: Lease) -> None:
        self._states[lease.state] += 1
        if self._first_arrival is None or lease.submitted < self._first_arrival:
            self._first_arrival = lease.submitted
        request, start, end, seconds = lease.request, None, 0, 0
        for run in lease.runs:
            if run.started is not None and run.ended is not None:
                start, end = run.started if start is None else start, run.ended
                seconds += max(0, end - max(run.started, self._origin))
                self._preemptions += run.ending != "finish"
        if start is None:
            return
        self._cpu_seconds += _cpu_of(request.groups) * seconds
        self._makespan = max(self._makespan, end)
        if lease.state != "done":
            return
        if request.kind == "best-effort":
            runtime = min(request.runtime or request.duration, request.duration)
            self._best_effort += 1
            self._best_effort_end = max(self._best_effort_end, end)
            self._total_wait += start - lease.submitted
            self._longest_wait = max(self._longest_wait, start - lease.submitted)
            self._total_slowdown += max(1, (end - lease.submitted) / max(runtime, SLOWDOWN_FLOOR_S))

    def figures(self) -> dict[str, Any]:
        period = self._makespan - max(self._first_arrival or 0, self._origin)
        figures: dict[str, Any] = {
            "leases": self._states.total(),
            **{state: self._states[state] for state in ("done", "rejected", "failed")},
            "skipped": self._skipped.total(),
            "skipped_by_reason": dict(self._skipped),
            "makespan": self._makespan - self._origin,
            "utilization": self._cpu_seconds / (self._site_cpu * period) if self._cpu_seconds else 0,
            "preemptions": self._preemptions,
        }
        if self._best_effort:
            figures["best_effort_end"] = self._best_effort_end - self._origin
            figures["mean_wait"] = self._total_wait / self._best_effort
            figures["max_wait"] = self._longest_wait
            figures["mean_bounded_slowdown"] = self._total_slowdown / self._best_effort
        return figures


@lru_cache(maxsize=4096)
def _cpu_of(groups: tuple[Group, ...]) -> int:
    return totals_of(groups)["cpu"]
