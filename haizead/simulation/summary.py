"""The figures of a run, gathered lease by lease."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain
from typing import Any

from haizead.model.booking import FOREVER
from haizead.model.lease import Lease
from haizead.model.site import Site
from haizead.model.states import TRANSITIONS
from haizead.simulation.reasons import commonest

SLOWDOWN_FLOOR_S = 10
PERCENTILES = 50, 90, 95, 99


class Summary:
    def __init__(self, site: Site, skipped: Counter[str], origin: int = 0, warm_at: int = 0) -> None:
        """Leases that arrive before `warm_at`, and the time until then, are left out of waits and utilization."""
        self._origin, self._warm_at, self._counted_from = origin, warm_at, max(origin, warm_at)
        self._site_cpu = site.totals["cpu"]
        self._skipped = skipped
        self._states = dict.fromkeys(TRANSITIONS, 0)
        self._first_arrival = FOREVER
        self._makespan = self._best_effort_end = origin
        self._worked = self._lost = self._needed = self._cut = 0  # CPU-seconds
        self._preemptions = self._cut_short = self._lost_leases = self._warming = 0
        self._time_suspended = self._longest_total_wait = 0  # of the leases whose waits count
        self._reasons = {"rejected": Counter[str](), "failed": Counter[str]()}
        self._waits = defaultdict[int, "array[int]"](lambda: array("q"))  # each by the bits in its number of VMs
        self._slowdowns = defaultdict[int, "array[float]"](lambda: array("d"))

    @property
    def period(self) -> tuple[int, int]:
        """From the first arrival to the last end."""
        return min(self._makespan, max(self._first_arrival, self._origin)), self._makespan

    def add(self, leases: Iterable[Lease]) -> None:
        """This is done for millions of leases, and comparing is quicker than calling `max`."""
        for lease in leases:
            self._states[lease.state] += 1
            if lease.state in self._reasons:
                self._reasons[lease.state][lease.reason] += 1
            start = None
            end = seconds = lost = suspended = 0
            if lease.submitted < self._first_arrival:
                self._first_arrival = lease.submitted
            for run in lease.runs:
                if run.started is not None and run.ended is not None:
                    if start is None:
                        start = run.started
                    else:
                        suspended += run.started - end
                    end = run.ended
                    counted_from = run.started if run.started > self._counted_from else self._counted_from
                    if end > counted_from:
                        seconds += end - counted_from
                        if run.lost or lease.bill.excused or lease.state == "failed":
                            lost += end - counted_from
                    if run.ending != "finish":
                        self._preemptions += 1
            if start is not None:
                self._add_work(lease, start, end, seconds, lost, suspended)

    def _add_work(self, lease: Lease, start: int, end: int, seconds: int, lost: int, suspended: int) -> None:
        request, cpu = lease.request, 0
        for vms, resources in request.groups:
            cpu += vms * dict(resources)["cpu"]
        duration = request.duration
        runtime = request.runtime or duration
        self._worked += cpu * seconds
        self._needed += cpu * runtime
        if lost:
            self._lost += cpu * lost
            self._lost_leases += 1
        if end > self._makespan:
            self._makespan = end
        if lease.state != "done":
            return
        if runtime > duration:
            self._cut += cpu * (runtime - duration)
            self._cut_short += 1
            runtime = duration
        if request.kind != "best-effort":
            return
        if end > self._best_effort_end:
            self._best_effort_end = end
        if (submitted := lease.submitted) < self._warm_at:
            self._warming += 1
            return
        slowdown = (end - submitted) / (runtime if runtime > SLOWDOWN_FLOOR_S else SLOWDOWN_FLOOR_S)
        size = (lease.demand.vms - 1).bit_length()
        wait = start - submitted
        self._waits[size].append(wait)
        self._time_suspended += suspended
        if wait + suspended > self._longest_total_wait:
            self._longest_total_wait = wait + suspended
        self._slowdowns[size].append(slowdown if slowdown > 1 else 1)

    def figures(self) -> dict[str, Any]:
        capacity = self._site_cpu * (self._makespan - max(self._first_arrival, self._counted_from))
        figures: dict[str, Any] = {
            "leases": sum(self._states.values()),
            **{state: self._states[state] for state in ("done", "rejected", "failed")},
            "skipped": self._skipped.total(),
            "skipped_by_reason": dict(self._skipped),
            "makespan": self._makespan - self._origin,
            "utilization": self._worked and self._worked / capacity,
            "useful_utilization": self._worked and (self._worked - self._lost) / capacity,
            "preemptions": self._preemptions,
            "cut_short": self._cut_short,
            "cut_work": self._cut and self._cut / self._needed,
            "lost_leases": self._lost_leases,
            "lost_work": self._lost and self._lost / self._worked,
        }
        figures |= {f"why_{state}": commonest(reasons) for state, reasons in self._reasons.items() if reasons}
        if self._warm_at:
            figures |= {"warmup_end": self._warm_at - self._origin, "warmup_leases": self._warming}
        if self._waits:
            figures["best_effort_end"] = self._best_effort_end - self._origin
            figures |= _spread("wait", self._waits.values()) | _spread("bounded_slowdown", self._slowdowns.values())
            count = sum(map(len, self._waits.values()))
            figures["mean_total_wait"] = figures["mean_wait"] + self._time_suspended / count
            figures["max_total_wait"] = self._longest_total_wait
            figures["by_size"] = {_size_name(size): self._of_size(size) for size in sorted(self._waits)}
        return figures

    def _of_size(self, size: int) -> dict[str, float]:
        count = len(self._waits[size])
        means = {
            "mean_wait": sum(self._waits[size]) / count,
            "mean_bounded_slowdown": sum(self._slowdowns[size]) / count,
        }
        return {"leases": count} | means


def _spread(name: str, parts: Iterable[Iterable[float]]) -> dict[str, float]:
    """A percentile is by nearest rank, and so is one of the amounts."""
    amounts = sorted(chain(*parts))
    ranks = {f"p{percent}": -(-len(amounts) * percent // 100) for percent in PERCENTILES} | {"max": len(amounts)}
    percentiles = {f"{which}_{name}": amounts[rank - 1] for which, rank in ranks.items()}
    return {f"mean_{name}": sum(amounts) / len(amounts)} | percentiles


def _size_name(size: int) -> str:
    return f"{2 ** (size - 1) + 1}-{2**size}" if size > 1 else str(2**size)
