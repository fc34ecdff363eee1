"""Finds out who is calling, and holds them to the limits."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import floor
from typing import Literal

from haizea.common.faults import Fault, FaultCode
from haizead.config.sections import Limits
from haizead.features.users.directory import UserDirectory
from haizead.features.users.trusted_proxy import Headers, TrustedProxy
from haizead.runtime.caller import Caller, login_name

BURST_S = 10
SLOW_SEARCH_S = 0.1  # quicker ones take no effort to speak of
EFFORT_PERIOD_S = 60
KEPT_CONNECTIONS = 20  # one in so many
ANYONE = Caller("", is_admin=True)


class AccessControl:
    def __init__(
        self, users: UserDirectory, seconds: Callable[[], float], stopwatch: Callable[[], float] = time.monotonic
    ) -> None:
        self._stopwatch = stopwatch
        self._seconds = seconds
        self._proxy: TrustedProxy | None = None
        self._allowances: dict[str, tuple[float, float]] = {}  # calls left, and when
        self._efforts: dict[str, tuple[float, float]] = {}  # seconds left, and when
        self._held: Counter[tuple[str, str]] = Counter()  # connections, by user and limit
        self._has_real_hosts = False
        self.users = users
        self.limits = Limits()

    @property
    def has_users(self) -> bool:
        return bool(self.users.configured)

    @property
    def has_proxy(self) -> bool:
        return self._proxy is not None

    @property
    def is_for_its_operator(self) -> bool:
        """Only root and the daemon's own Unix user get in."""
        return self._has_real_hosts and not self.has_users

    def configure(self, limits: Limits, proxy: TrustedProxy | None = None, has_real_hosts: bool = False) -> None:
        self.limits, self._proxy, self._has_real_hosts = limits, proxy, has_real_hosts

    def identify(
        self, token: str | None, uid: int | None, headers: Headers = (), local_uid: int | None = None
    ) -> Caller:
        """`uid` is known on the Unix socket, and `local_uid` on loopback too.

        Root and the daemon's own user could change its state anyway.
        """
        if self.is_for_its_operator and local_uid not in (0, os.geteuid()):
            raise _for_the_operator_alone(local_uid)
        if self._proxy and (name := self._proxy.user_in(headers, uid)):
            return self._listed(self.users.spelling_of(name))
        if token and self.has_users:
            if caller := self.users.caller_with(token):
                return caller
            raise Fault(FaultCode.NOT_AUTHENTICATED, "that token is not valid, or has been revoked")
        if uid is None or (self._proxy and self._proxy.may_have_sent(headers, uid)):
            if self.has_users:
                raise Fault(FaultCode.NOT_AUTHENTICATED, "this daemon needs a token; the client reads HAIZEA_TOKEN")
            return ANYONE
        name = login_name(uid)
        if name not in self.users.configured and (not self.has_users or uid in (0, os.geteuid())):
            return Caller(name, is_admin=True)
        return self._listed(name)

    def count_call(self, caller: Caller) -> None:
        if caller.is_admin:
            return
        rate, now = self.limits.calls_per_second, self._seconds()
        left, then = self._allowances.get(caller.name, (rate * BURST_S, now))
        left = min(rate * BURST_S, left + rate * max(0, now - then))
        self._allowances[caller.name] = left - (left >= 1), now
        if left < 1:
            raise Fault(FaultCode.OVER_LIMIT, f"a user may make {rate:,} calls a second (limits.calls_per_second)")

    @contextmanager
    def searching(self, caller: Caller) -> Iterator[None]:
        """Counts the block against the caller's effort if it is slow, and refuses it if that is used up."""
        self.require_effort(caller)
        with self.counting_effort(caller):
            yield

    def require_effort(self, caller: Caller) -> None:
        if not caller.is_admin and (left := self._effort_left(caller)) <= 0:
            most = self.limits.effort
            pause = floor(-left * EFFORT_PERIOD_S / most) + 1
            limit = f"a user's slow calls may take {most:,} s a minute (limits.effort)"
            raise Fault(FaultCode.OVER_LIMIT, f"{limit}; try again in {pause:,} s")

    @contextmanager
    def counting_effort(self, caller: Caller) -> Iterator[None]:
        began = self._stopwatch()
        try:
            yield
        finally:
            if (spent := self._stopwatch() - began) > SLOW_SEARCH_S and not caller.is_admin:
                self._efforts[caller.name] = self._effort_left(caller) - spent, self._stopwatch()

    @contextmanager
    def holding(self, caller: Caller, limit: Literal["waits", "streams"]) -> Iterator[None]:
        """Long polls and streams leave connections for other calls, as those do for admins and /healthz."""
        what = "calls waiting for events" if limit == "waits" else "SSH connections, consoles and images under way"
        if not caller.is_admin and self._held[caller.name, limit] >= (most := getattr(self.limits, limit)):
            raise Fault(FaultCode.OVER_LIMIT, f"a user may have {most:,} {what} (limits.{limit})")
        if self._held.total() >= self._connections_less(1 if caller.is_admin else 2):
            raise Fault(FaultCode.OVER_LIMIT, "too many long polls and streams are open (limits.connections)")
        self._held[caller.name, limit] += 1
        try:
            yield
        finally:
            self._held[caller.name, limit] -= 1

    def require_room(self, caller: Caller, calls_in_hand: int) -> None:
        """The count includes this call."""
        if calls_in_hand > (max(1, self.limits.connections - 1) if caller.is_admin else self._connections_less(1)):
            raise Fault(FaultCode.OVER_LIMIT, "the daemon has too many calls in hand (limits.connections)")

    def _listed(self, name: str) -> Caller:
        if caller := self.users.caller(name):
            return caller
        raise Fault(FaultCode.NOT_AUTHENTICATED, f"{name[:255]} is not one of this site's users")

    def _connections_less(self, reserves: int) -> int:
        most = self.limits.connections
        return max(1, most - reserves * max(2, most // KEPT_CONNECTIONS))

    def _effort_left(self, caller: Caller) -> float:
        most, now = self.limits.effort, self._stopwatch()
        left, then = self._efforts.get(caller.name, (most, now))
        return min(most, left + (now - then) * most / EFFORT_PERIOD_S)


def _for_the_operator_alone(uid: int | None) -> Fault:
    allowed = " and ".join(dict.fromkeys(("root", login_name(os.geteuid()))))
    who = "it cannot tell who you are" if uid is None else f"you are {login_name(uid)}"
    rule = f"this daemon has real hosts and no users, so it lets in only {allowed}, and {who}"
    return Fault(FaultCode.NOT_AUTHENTICATED, f"{rule}; its operator can list you under users, and give you a token")
