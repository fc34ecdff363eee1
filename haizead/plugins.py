"""What a policy of your own is given, and must answer. It is public, as `haizead.experiment` is.

A policy is a class that is made with its `options` as keyword arguments. It need not inherit from anything. If it has
an attribute `state`, the daemon stores that as JSON and sets it again after a restart, so its keys must be strings.
An order answers with the very records that it was given.

Times are seconds, CPU is in cores, and sizes are in MiB. Later releases may add fields to these records.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

__all__ = [
    "Admission", "Bid", "Host", "HostSelection", "LearningPricing", "Lease", "Market", "PastBid", "Prediction",
    "Preempted", "Pricing", "Project", "QueueOrder", "Quote", "Ranking", "Room", "Site", "Victim", "VictimSelection",
]  # fmt: skip


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Lease:
    id: int
    kind: Literal["reservation", "immediate", "best-effort", "deadline"]
    name: str
    project: str
    user: str
    vms: int
    resources: Mapping[str, float]  # of all its VMs together
    duration: int
    work_left: int
    submitted: int
    start: int | None
    deadline: int | None
    bid: float | None
    preemptible: bool
    image: str | None


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Host:
    """One that has room for some of a lease's VMs throughout the period in question."""

    name: str
    capacity: Mapping[str, float]
    free: Mapping[str, float]  # the least in the period
    room: int  # for how many of the VMs
    preemptible_leases: int  # that were to be on it in the period
    steady_for: int  # how far into the period its load stays as it is
    holds_input: bool
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Project:
    """`held` and `use` are of its own leases, of every kind, without its children's."""

    weight: float
    parent: str | None
    held: Mapping[str, float]  # now
    use: float  # seconds of the whole site, past and booked, which count half for each half-life away from now


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Room:
    """So many hosts, that each have this much free."""

    hosts: int
    free: Mapping[str, float]


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Site:
    now: int
    capacity: Mapping[str, float]
    projects: Callable[[], Mapping[str, Project]]  # those that have leases or past use, and their ancestors
    free: Callable[[], Sequence[Room]]  # now


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Victim:
    lease: Lease
    loss: int  # VM-seconds of work thrown away and of overhead added
    relief: float  # the share of what is lacking that it would free, from 0 to 1


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Preempted:
    lease: Lease
    paused_hours: float  # VM-hours that it will spend in suspending and resuming
    lost_hours: float  # VM-hours of its work that are thrown away, as it cannot be suspended


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Quote:
    lease: Lease
    rate: float  # the configured price of a VM-hour
    hours: float  # VM-hours that it asks for
    surcharge_hours: float  # VM-hours that its victims will spend in suspending and resuming
    lost_hours: float = 0  # VM-hours of their work that are thrown away
    victims: Sequence[Preempted] = ()


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Bid:
    lease: Lease
    amount: float
    seconds: int  # that it would hold its hosts for
    share: float  # the largest share of any of the site's resources that it needs
    latest_start: int
    deadline: int


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class PastBid:
    amount: float
    use: float  # its share x its seconds


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Market:
    now: int
    window: int  # how far back `recent` goes, the present round included
    recent: Sequence[PastBid]  # every bid that arrived in the window
    free: Callable[[], Sequence[Room]]  # as of now


class Admission(Protocol):
    def refusal(self, lease: Lease, site: Site) -> str | None:
        """The reason to reject the lease, or None to let the scheduler decide."""


class QueueOrder(Protocol):
    """If it has a number `depth`, it is given only that many of each project's leases, and the later ones follow."""

    def order(self, leases: Sequence[Lease], site: Site) -> Iterable[Lease]:
        """The waiting leases, which come in order of arrival, in order of service."""


class HostSelection(Protocol):
    def order(self, hosts: Sequence[Host], lease: Lease) -> Iterable[Host]:
        """The hosts, which come in the site's order, best first. Each is filled before the next."""


class VictimSelection(Protocol):
    def order(self, victims: Sequence[Victim], lease: Lease) -> Iterable[Victim]:
        """In the order in which they are to give way to `lease`. No more are preempted than need be."""


class Prediction(Protocol):
    def predict(self, lease: Lease) -> float | None:
        """The seconds that a best-effort lease will really run for, or None. It must change nothing."""

    def observe(self, lease: Lease, runtime: int, state: str) -> None:
        """If there is this, it is told of each such lease's end: done, cancelled or failed, after so much work."""


class Pricing(Protocol):
    """If it has `lost_work = True`, a lease's `surcharge` is also the part of its price that is for `lost_hours`."""

    def price(self, quote: Quote) -> float:
        """Dry runs call this too, so it must change nothing."""


class LearningPricing(Pricing, Protocol):
    def observe(self, quote: Quote, price: float, accepted: bool) -> None:
        """Is told of each real request that has a bid, and whether that covered the price."""


class Ranking(Protocol):
    """If it has `packs = True`, a round's winners are placed afresh when that lets one more in."""

    def order(self, bids: Sequence[Bid], market: Market) -> Iterable[Bid]:
        """The best first. Each is given room before the next is asked for, so a generator sees the effect."""
