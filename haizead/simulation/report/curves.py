"""What went on over time in a variant's runs, as their mean, and how the waits of all of them are spread."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from haizead.simulation.result_reading import Results, View, has_lost_its_work
from haizead.simulation.summary import SLOWDOWN_FLOOR_S

POINTS = 400  # on a curve
LEVELS = "useful", "lost", "queue", "revenue"


class Curves:
    def __init__(self, runs: Sequence[Results]) -> None:
        self._runs = len(runs)
        self._changes = {level: Counter[int]() for level in LEVELS}  # at each time
        self.waits: list[float] = []
        self.slowdowns: list[float] = []
        for results in runs:
            with results.explaining_damage():
                share_of_a_core, last_bids = 100 / results.layout().total("cpu"), results.last_bids()
                for lease in results.leases():
                    self._add_work(lease, share_of_a_core)
                    self._add_waiting(lease, last_bids.get(lease["id"]))
                    if lease["state"] == "done" and "start" in lease:
                        self._add_outcome(lease, results.summary.get("warmup_end"))

    @property
    def period(self) -> tuple[int, int]:
        times = [time for changes in self._changes.values() for time in changes]
        return max(0, min(times, default=0)), max(times, default=0)

    def has(self, level: str) -> bool:
        return any(self._changes[level].values())

    def means(self, level: str, edges: Sequence[int]) -> list[float]:
        """Between each edge and the next, and then its level at the last."""
        return [round(mean / self._runs, 2) + 0.0 for mean in _means(self._changes[level], edges)]

    def _add_work(self, lease: View, share_of_a_core: float) -> None:
        share = share_of_a_core * sum(
            group["vms"] * group["resources"]["cpu"] for group in lease.get("groups", [lease])
        )
        for step in lease["reservations"]:
            if step["type"] == "vm":
                self._hold("lost" if has_lost_its_work(lease, step) else "useful", step["start"], step["end"], share)

    def _add_waiting(self, lease: View, last_bid: int | None) -> None:
        since = int(lease["submitted"])
        self._hold("queue", since, since if last_bid is None else last_bid, 1)
        if lease["kind"] == "best-effort":
            for step in lease["reservations"]:
                if step["type"] == "vm":
                    self._hold("queue", since, step["start"], 1)
                    since = step["end"]
        if lease["state"] in ("queued", "suspended"):
            self._changes["queue"][since] += 1

    def _add_outcome(self, lease: View, warmup_end: int | None) -> None:
        self._changes["revenue"][lease["end"]] += lease["charge"] if "charge" in lease else lease.get("price", 0)
        if lease["kind"] == "best-effort" and (warmup_end is None or lease["submitted"] >= warmup_end):
            runtime = max(int(lease.get("runtime") or lease["duration"]), SLOWDOWN_FLOOR_S)
            self.waits.append(lease["start"] - lease["submitted"])
            self.slowdowns.append(round(max(1, (lease["end"] - lease["submitted"]) / runtime), 3))

    def _hold(self, level: str, start: int, end: int, amount: float) -> None:
        self._changes[level].update({start: amount})
        self._changes[level].subtract({end: amount})


def _means(changes: Counter[int], edges: Sequence[int]) -> Iterator[float]:
    times = sorted({*changes, *edges})
    levels, stops = list(accumulate(changes[time] for time in times)), set(edges[1:])
    area, began = 0.0, edges[0]
    for time, following, level in zip(times, times[1:], levels, strict=False):
        if time >= began:
            area += level * (following - time)
        if following in stops:
            yield area / (following - began)
            area, began = 0.0, following
    yield levels[-1]


def quantiles(amounts: list[float]) -> tuple[list[float], list[float]]:
    """Amounts, and the per cent that are at most those."""
    amounts.sort()
    counts = sorted({-(-len(amounts) * point // POINTS) for point in range(POINTS + 1)} - {0})
    return [amounts[count - 1] for count in counts], [round(100 * count / len(amounts), 2) for count in counts]
