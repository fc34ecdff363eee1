"""The figures of a run, gathered lease by lease."""

from collections import Counter
from typing import Any

from haizead.model.booking import FOREVER
from haizead.model.lease import Lease
from haizead.model.request import Request
from haizead.model.site import Site
from haizead.model.states import TRANSITIONS

SLOWDOWN_FLOOR_S = 10


class Summary:
    def __init__(self, site: Site, skipped: Counter[str], origin: int = 0) -> None:
        self._origin = origin
        self._site_cpu = site.totals["cpu"]
        self._skipped = skipped
        self._states = dict.fromkeys(TRANSITIONS, 0)
        self._first_arrival = FOREVER
        self._makespan = self._best_effort_end = origin
        self._cpu_seconds = 0
        self._best_effort = self._total_wait = self._longest_wait = self._preemptions = 0
        self._total_slowdown = 0.0

    def add(self, lease: Lease) -> None:
        """This is done for millions of leases, and comparing is quicker than calling `max`."""
        self._states[lease.state] += 1
        request, submitted, start, end, seconds = lease.request, lease.submitted, None, 0, 0
        if submitted < self._first_arrival:
            self._first_arrival = submitted
        for run in lease.runs:
            if run.started is not None and run.ended is not None:
                start, end = run.started if start is None else start, run.ended
                counted_from = run.started if run.started > self._origin else self._origin
                seconds += end - counted_from if end > counted_from else 0
                self._preemptions += run.ending != "finish"
        if start is None:
            return
        for vms, resources in request.groups:
            self._cpu_seconds += vms * dict(resources)["cpu"] * seconds
        if end > self._makespan:
            self._makespan = end
        if lease.state == "done" and request.kind == "best-effort":
            self._add_best_effort(request, start - submitted, end - submitted)
            if end > self._best_effort_end:
                self._best_effort_end = end

    def _add_best_effort(self, request: Request, wait: int, response: int) -> None:
        runtime = request.runtime if request.runtime and request.runtime < request.duration else request.duration
        slowdown = response / (runtime if runtime > SLOWDOWN_FLOOR_S else SLOWDOWN_FLOOR_S)
        self._best_effort += 1
        self._total_slowdown += slowdown if slowdown > 1 else 1
        self._total_wait += wait
        if wait > self._longest_wait:
            self._longest_wait = wait

    def figures(self) -> dict[str, Any]:
        period = self._makespan - max(self._first_arrival, self._origin)
        figures: dict[str, Any] = {
            "leases": sum(self._states.values()),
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
