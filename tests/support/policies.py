"""Policies of a user's own, good and bad."""

from asyncio import CancelledError
from random import Random


class UnprintableError(Exception):
    def __str__(self):
        return 1 / 0


ERRORS = {"exits": SystemExit, "cancelled": CancelledError, "unprintable": UnprintableError}


class Shuffle:
    """A queue order that keeps changing its mind."""

    def order(self, leases, site):
        return sorted(leases, key=lambda lease: Random(f"{lease.id} {site.now // 100}").random())


class Broken:
    """Goes wrong in the way that its option names, whatever its role."""

    def __init__(self, how):
        self.how = how
        self.state = {1, 2}  # which JSON cannot hold

    def order(self, items, context):
        return self.answer(items)

    def refusal(self, lease, site):
        return self.answer([lease])

    def price(self, quote):
        return self.answer([quote.lease])

    def answer(self, items):
        if self.how == "raises":
            return 1 / 0
        if self.how in ERRORS:
            raise ERRORS[self.how]
        if self.how == "meddles":
            items[0].vms = 0
        if self.how == "stops halfway":
            return (1 / 0 if position else item for position, item in enumerate([*items, None]))
        return {"nonsense": -7, "repeats": iter(lambda: items[0], None), "nothing": [], "nan": float("nan")}[self.how]
