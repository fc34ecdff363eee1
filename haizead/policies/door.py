"""The one way from the scheduler to a policy. Whatever a policy raises or answers, what comes back is safe to use."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from types import MappingProxyType
from typing import Any, TypeVar

from haizead import plugins
from haizead.model.lease import Lease
from haizead.model.resources import Resources, in_user_units
from haizead.policies.pricing import Fair

LONGEST_REASON = 500
HIGHEST_PRICE = 2.0**53

T = TypeVar("T")


def describe(lease: Lease) -> plugins.Lease:
    """Without its real runtime, which no policy may know."""
    request = lease.request
    totals: dict[str, int] = {}
    for vms, resources in request.groups:
        for name, amount in resources:
            totals[name] = totals.get(name, 0) + vms * amount
    return plugins.Lease(
        id=lease.id, kind=request.kind, name=request.name, project=request.project, vms=lease.demand.vms,
        resources=amounts(tuple(totals.items())), duration=request.duration, work_left=lease.work_left,
        submitted=lease.submitted, start=request.start, deadline=request.deadline, bid=request.bid,
        preemptible=request.preemptible,
    )  # fmt: skip


def amounts(resources: Resources) -> Mapping[str, float]:
    return MappingProxyType(in_user_units(resources))


class Policies:
    """By role: admission, queue_order, host_selection, victim_selection, pricing and ranking."""

    def __init__(self, makers: Mapping[str, Callable[[], object]], states: Mapping[str, str]) -> None:
        self._policies: dict[str, Any] = {role: make() for role, make in makers.items()}
        self._complained: set[str] = set()
        self.complaints: list[str] = []
        for role, policy in self._policies.items():
            if (key := self._key(role)) in states:
                with self._guard(role):
                    policy.state = json.loads(states[key])

    def __contains__(self, role: str) -> bool:
        return role in self._policies

    def has_flag(self, role: str, name: str) -> bool:
        with self._guard(role):
            return getattr(self._policies[role], name, False) is True
        return False

    def states(self) -> dict[str, str]:
        states = {}
        for role, policy in self._policies.items():
            with self._guard(role):
                if hasattr(policy, "state"):
                    states[self._key(role)] = json.dumps(policy.state)
        return states

    def refusal(self, lease: Lease, now: int) -> str:
        """A policy that fails admits nobody."""
        with self._guard("admission"):
            reason = self._policies["admission"].refusal(describe(lease), now)
            if reason is not None and (type(reason) is not str or not reason.strip()):
                raise TypeError(f"it answered {reason!r}, not a reason or None")
            return (reason or "")[:LONGEST_REASON]
        return "The site's admission policy has failed."

    def order(self, role: str, items: Sequence[T], context: object) -> Iterator[int]:
        """The position of every item, once. Those that the policy leaves out follow in the order given."""
        left = {id(item): position for position, item in enumerate(items)}
        answer: Iterator[object] = iter(())
        with self._guard(role):
            answer = islice(self._policies[role].order(tuple(items), context), len(items))
        while left:
            position = None
            with self._guard(role):
                position = left.pop(id(next(answer, None)), None)
                if position is None:
                    raise ValueError("it did not answer with each of the things that it was given, once")
            if position is None:
                break
            yield position
        yield from left.values()

    def price(self, quote: plugins.Quote) -> float:
        """The fair price stands in for one that is no price."""
        with self._guard("pricing"):
            price = self._policies["pricing"].price(quote)
            if isinstance(price, bool) or not (math.isfinite(price) and 0 <= price <= HIGHEST_PRICE):
                raise ValueError(f"it answered {price!r}, not a price")
            return float(price) if price == quote.lease.bid else round(float(price), 6)
        return round(Fair().price(quote), 6)

    def observe(self, quote: plugins.Quote, price: float, accepted: bool) -> None:
        with self._guard("pricing"):
            if observe := getattr(self._policies["pricing"], "observe", None):
                observe(quote, price, accepted)

    def _key(self, role: str) -> str:
        """A state is for the class that left it."""
        return f"{role} {type(self._policies[role]).__qualname__}"

    @contextmanager
    def _guard(self, role: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            if (kind := f"{role} {type(error).__name__}") not in self._complained:
                self._complained.add(kind)
                self.complaints.append(
                    f"The {role} policy {self._key(role).split()[1]} failed: {_describe_error(error)}"
                )


def _describe_error(error: BaseException) -> str:
    innermost = error.__traceback__
    while innermost and innermost.tb_next:
        innermost = innermost.tb_next
    where = innermost and innermost.tb_frame.f_code.co_filename
    place = f" ({where}, line {innermost.tb_lineno})" if innermost and where != __file__ else ""
    return f"{type(error).__name__}: {str(error)[:LONGEST_REASON]}{place}"
