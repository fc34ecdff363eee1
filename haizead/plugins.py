"""What a policy of your own is given, and must answer. This is the one public module of `haizead`.

A policy is a class that is made with its `options` as keyword arguments. It need not inherit from anything. If it has
an attribute `state` that JSON can hold, the daemon stores that and sets it again after a restart.

Times are seconds, CPU is in cores, and sizes are in MiB. Later releases may add fields to these records.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

__all__ = [
    "Admission", "Bid", "Host", "HostSelection", "Lease", "Market", "Pricing", "QueueOrder", "Quote", "Ranking",
    "Victim", "VictimSelection",
]  # fmt: skip


@dataclass(frozen=True, slots=True, kw_only=True)
class Lease:
    id: int
    kind: str
    name: str
    project: str
    vms: int
    resources: Mapping[str, float]  # of all its VMs together
    duration: int
    work_left: int
    submitted: int
    start: int | None
    deadline: int | None
    bid: float | None
    preemptible: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Host:
    """One that has room for some of a lease's VMs throughout the period in question."""

    name: str
    capacity: Mapping[str, float]
    free: Mapping[str, float]  # the least in the period
    room: int  # for how many of the VMs
    preemptible_leases: int  # that were to be on it in the period
    steady_for: int  # how far into the period its load stays as it is


@dataclass(frozen=True, slots=True, kw_only=True)
class Victim:
    lease: Lease
    loss: int  # VM-seconds of work thrown away and of overhead added
    relief: float  # the share of what is lacking that it would free, from 0 to 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Quote:
    lease: Lease
    rate: float  # the configured price of a VM-hour
    hours: float  # VM-hours that it asks for
    surcharge_hours: float  # VM-hours that its victims will spend in suspending and resuming


@dataclass(frozen=True, slots=True, kw_only=True)
class Bid:
    lease: Lease
    amount: float
    seconds: int  # that it would hold its hosts for
    share: float  # the largest share of any of the site's resources that it needs
    latest_start: int
    deadline: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Market:
    now: int
    window: int  # how far back `recent` goes, the present round included
    recent: Sequence[tuple[float, float]]  # (amount, share x seconds) of every bid that arrived in the window
    free: Callable[[], Sequence[tuple[int, Mapping[str, float]]]]  # (how many hosts, what each has free), as of now


class Admission(Protocol):
    def refusal(self, lease: Lease, now: int) -> str | None:
        """The reason to reject the lease, or None to let the scheduler decide."""


class QueueOrder(Protocol):
    def order(self, leases: Sequence[Lease], now: int) -> Iterable[Lease]:
        """The waiting leases, which come in order of arrival, in order of service."""


class HostSelection(Protocol):
    def order(self, hosts: Sequence[Host], lease: Lease) -> Iterable[Host]:
        """The hosts, which come in the site's order, best first. Each is filled before the next."""


class VictimSelection(Protocol):
    def order(self, victims: Sequence[Victim], lease: Lease) -> Iterable[Victim]:
        """In the order in which they are to give way to `lease`. No more are preempted than need be."""


class Pricing(Protocol):
    """May also have `observe(quote, price, accepted)`, which is told of each real request that has a bid."""

    def price(self, quote: Quote) -> float:
        """Dry runs call this too, so it must change nothing."""


class Ranking(Protocol):
    def order(self, bids: Sequence[Bid], market: Market) -> Iterable[Bid]:
        """The best first. Each is given room before the next is asked for, so a generator sees the effect."""
