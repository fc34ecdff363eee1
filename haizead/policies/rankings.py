"""Built-in rankings for the auction. The first four are T-Salloc's, with full hosts left out of a bid's size and with
deadlines that come nearer as a bid waits."""

import math
from collections.abc import Iterator, Sequence

from haizead.plugins import Bid, Market, Room
from haizead.policies.options import option

Free = Sequence[Room]


class Tsra:
    def order(self, bids: Sequence[Bid], market: Market) -> list[Bid]:
        free = market.free()

        def rank(bid: Bid) -> tuple[float, int]:
            return -bid.amount / (_largest_size(bid, free) * bid.seconds * (bid.deadline - market.now)), bid.deadline

        return sorted(bids, key=rank)


class KTsra:
    """The most urgent `percent` of the bids go first, by amount for their size."""

    def __init__(self, percent: float = 40) -> None:
        self._percent = option("percent", percent, 0, 100)

    def order(self, bids: Sequence[Bid], market: Market) -> Iterator[Bid]:
        by_deadline, free = Edf().order(bids, market), market.free()
        urgent = math.ceil(len(bids) * self._percent / 100)
        yield from sorted(by_deadline[:urgent], key=lambda bid: -bid.amount / _largest_size(bid, free))
        yield from Tsra().order(by_deadline[urgent:], market)


class Edf:
    def order(self, bids: Sequence[Bid], market: Market) -> list[Bid]:
        return sorted(bids, key=lambda bid: bid.deadline)


class Gvmpac:
    def order(self, bids: Sequence[Bid], market: Market) -> list[Bid]:
        free = market.free()

        def mean_root_size(bid: Bid) -> float:
            sizes = _sizes(bid, free) or [(1, math.inf)]
            return sum(hosts * math.sqrt(size) for hosts, size in sizes) / sum(hosts for hosts, _ in sizes)

        return sorted(bids, key=lambda bid: -bid.amount / mean_root_size(bid))


class Density:
    def order(self, bids: Sequence[Bid], market: Market) -> list[Bid]:
        return sorted(bids, key=lambda bid: (-_density(bid), bid.latest_start))


class Lookahead:
    """Bids above the going price will all win if none is missed, so among them the most urgent goes first."""

    packs = True

    def order(self, bids: Sequence[Bid], market: Market) -> list[Bid]:
        price, by_density = _going_price(market), Density().order(bids, market)
        above = [bid for bid in by_density if _density(bid) > price]
        return sorted(above, key=lambda bid: bid.latest_start) + by_density[len(above) :]


def _going_price(market: Market) -> float:
    """The density at which the recent bids, best first, would have filled the site."""
    filled = 0.0
    for bid in sorted(market.recent, key=lambda bid: -bid.amount / bid.use):
        filled += bid.use
        if filled > market.window:
            return bid.amount / bid.use
    return 0


def _density(bid: Bid) -> float:
    return bid.amount / (bid.share * bid.seconds)


def _sizes(bid: Bid, free: Free) -> list[tuple[int, float]]:
    needs = bid.lease.resources
    return [
        (room.hosts, sum(amount / room.free[name] for name, amount in needs.items()))
        for room in free
        if all(room.free.get(name) for name in needs)
    ]


def _largest_size(bid: Bid, free: Free) -> float:
    return max((size for _, size in _sizes(bid, free)), default=math.inf)
