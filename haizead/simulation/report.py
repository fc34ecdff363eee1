"""Works out what a report shows of each run, and puts it in a page."""

import gzip
import json
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator
from importlib.resources import files
from itertools import accumulate
from typing import Any

from haizead import pages
from haizead.formats.bars import Layout
from haizead.formats.errors import InputError
from haizead.formats.lease_view import View
from haizead.formats.results import Results
from haizead.simulation.summary import SLOWDOWN_FLOOR_S

NEEDS_PLOTLY = "a report needs Plotly: in a clone of Haizea, run pip install '.[report]'"
MOST_GANTT_CHARTS = 6
POINTS = 400  # on a curve
FEWEST_PERIODS = 30  # over which a level is averaged; many curves need to be smooth to be told apart

_FACTS = ("id", "name", "project", "kind", "state", "submitted", "vms", "duration", "reason")


def report_page(runs: list[tuple[str, Results]]) -> str:
    data = [
        _describe(results, len(runs) <= MOST_GANTT_CHARTS, max(FEWEST_PERIODS, POINTS // len(runs))) | {"name": name}
        for name, results in runs
    ]
    packed = b64encode(gzip.compress(json.dumps(data, separators=(",", ":")).encode(), 4, mtime=0)).decode()
    plotly = files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8")
    return pages.report_page(plotly, f'const PACKED = "{packed}";')


def _describe(results: Results, with_gantt: bool, periods: int) -> dict[str, Any]:
    curves, layout, facts = _Curves(), results.layout(), []
    try:
        for lease in results.leases():
            curves.add(lease)
            if with_gantt:
                layout.add(lease)
                facts.append([lease[name] for name in _FACTS])
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{results.folder}: leases.jsonl is not as a simulation writes it ({error!r})") from None
    gantt = {"hosts": layout.hosts, "bars": layout.bars(), "facts": _FACTS, "leases": facts} if with_gantt else None
    return {"summary": results.summary, "gantt": gantt} | curves.figures(layout, periods)


class _Curves:
    def __init__(self) -> None:
        self._cores: Counter[int] = Counter()  # each is the changes at each time
        self._queued: Counter[int] = Counter()
        self._revenue: Counter[int] = Counter()
        self._waits: list[float] = []
        self._slowdowns: list[float] = []

    def add(self, lease: View) -> None:
        cores = sum(group["vms"] * group["resources"]["cpu"] for group in lease.get("groups", [lease]))
        waits_since, is_queued = int(lease["submitted"]), lease["kind"] == "best-effort"
        for step in lease["reservations"]:
            if step["type"] == "vm":
                self._cores.update({step["start"]: cores})
                self._cores.subtract({step["end"]: cores})
                self._queued.update({waits_since: is_queued})
                self._queued.subtract({step["start"]: is_queued})
                waits_since = step["end"]
        if lease["state"] in ("queued", "suspended"):
            self._queued[waits_since] += 1
        if lease["state"] == "done" and "start" in lease:
            self._revenue[lease["end"]] += lease["charge"] if "charge" in lease else lease.get("price", 0)
            if is_queued:
                runtime = max(int(lease.get("runtime") or lease["duration"]), SLOWDOWN_FLOOR_S)
                self._waits.append(lease["start"] - lease["submitted"])
                self._slowdowns.append(round(max(1, (lease["end"] - lease["submitted"]) / runtime), 3))

    def figures(self, layout: Layout, periods: int) -> dict[str, Any]:
        first, last = min(self._queued, default=0), max(self._cores, default=0)
        edges = sorted({first + (last - first) * point // periods for point in range(periods + 1)})
        site_cores = layout.total("cpu")
        return {
            "times": edges,
            "utilization": [round(100 * cores / site_cores, 2) for cores in _means(self._cores, edges)],
            "queue": [round(length, 2) for length in _means(self._queued, edges)],
            "revenue": [round(total, 2) for total in _means(self._revenue, edges)],
            "waits": _quantiles(self._waits),
            "slowdowns": _quantiles(self._slowdowns),
        }


def _means(changes: Counter[int], edges: list[int]) -> Iterator[float]:
    """Of a level that moves by the changes, between each edge and the next, and then its level at the last."""
    times = sorted({*changes, *edges})
    levels, stops = list(accumulate(changes[time] for time in times)), set(edges[1:])
    area, began = 0.0, edges[0]
    for time, following, level in zip(times, times[1:], levels, strict=False):
        area += level * (following - time) * (time >= began)
        if following in stops:
            yield area / (following - began)
            area, began = 0.0, following
    yield levels[-1]


def _quantiles(amounts: list[float]) -> list[tuple[float, float]]:
    """Amounts, and the per cent that are at most those."""
    amounts.sort()
    counts = sorted({-(-len(amounts) * point // POINTS) for point in range(POINTS + 1)} - {0})
    return [(amounts[count - 1], round(100 * count / len(amounts), 2)) for count in counts]
