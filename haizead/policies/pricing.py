"""Built-in pricing policies."""

from random import Random
from statistics import median
from typing import Any

from haizea.common.spelling import truth_of
from haizead.plugins import Quote
from haizead.policies.options import option


class Fair:
    def __init__(self, lost_work: bool = False) -> None:
        if (truth := truth_of(str(lost_work))) is None:
            raise ValueError(f"lost_work must be true or false, not {lost_work!r}")
        self.lost_work = truth

    def price(self, quote: Quote) -> float:
        return (quote.hours + quote.surcharge_hours + self.lost_work * quote.lost_hours) * quote.rate


class RandomMultiple:
    def __init__(self, least: float = 0.5, most: float = 2, seed: int = 0) -> None:
        self._least, self._most, self._seed = option("least", least, 0), option("most", most, least), seed

    def price(self, quote: Quote) -> float:
        """Drawn from the lease's id, so that a dry run or a restart does not change what comes next."""
        return Fair().price(quote) * Random(f"{self._seed} {quote.lease.id}").uniform(self._least, self._most)


class Maximum:
    def price(self, quote: Quote) -> float:
        return Fair().price(quote) if quote.lease.bid is None else quote.lease.bid


class Adaptive:
    """Closes in on the rate that each project will pay, and asks the median of those."""

    def __init__(self, floor: float = 0.25) -> None:
        self._floor = option("floor", floor, 0)  # refusing costs nothing, so anyone could talk the rate down
        self.state: dict[str, dict[str, Any]] = {}

    def price(self, quote: Quote) -> float:
        rate = median(_estimate(seen) for seen in self.state.values()) if self.state else quote.rate
        return (quote.hours + quote.surcharge_hours) * max(rate, self._floor * quote.rate)

    def observe(self, quote: Quote, price: float, accepted: bool) -> None:
        seen, rate = self.state.setdefault(quote.lease.project, {}), price / (quote.hours + quote.surcharge_hours)
        if "settled" in seen:
            return
        if accepted and seen.keys() == {"accepted", "refused"}:
            seen["settled"] = _estimate(seen)
        elif accepted:
            seen["accepted"] = max(rate, seen.get("accepted", rate))
        else:
            seen["refused"] = min(rate, seen.get("refused", rate))


def _estimate(seen: dict[str, float]) -> float:
    if "settled" in seen:
        return seen["settled"]
    if "accepted" in seen and "refused" in seen:
        return (seen["accepted"] + seen["refused"]) / 2
    return 1.5 * seen["accepted"] if "accepted" in seen else 0.5 * seen["refused"]
