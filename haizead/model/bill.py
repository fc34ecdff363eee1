"""What a lease costs. Accounting works it out, and the lease carries it so that the two are stored together."""

from typing import NamedTuple, TypedDict


class Bill(NamedTuple):
    price: float | None = None
    surcharge: float = 0  # the part of the price that is for its victims
    further_cost: float = 0  # what it adds to the prices of its own project's leases, whose work it throws away
    peak_price: float = 0  # the most that it has started on, if it has been shortened since
    charge: float | None = None  # what it pays, once it has finished with a price
    excused: int = 0  # its work when it lost a host and went on without it; only what is added to that is charged


class BillEntries(TypedDict, total=False):
    price: float | None
    surcharge: float
    further_cost: float
    peak_price: float
    charge: float
    excused: int


NO_BILL = Bill()
