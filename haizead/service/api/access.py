"""Finds out who is calling, and holds them to the limits."""

import os
import pwd
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import floor
from typing import Literal

from haizea import Fault, FaultCode
from haizead.config.sections import Limits
from haizead.config.users import User, projects_of_user
from haizead.model.projects import Projects
from haizead.service.caller import Caller

BURST_S = 10
SLOW_SEARCH_S = 0.1  # quicker ones take no effort to speak of
EFFORT_PERIOD_S = 60
KEPT_CONNECTIONS = 20  # one in so many
ANYONE = Caller("", is_admin=True)


class AccessControl:
    def __init__(
        self,
        user_of_token: Callable[[str], str | None],
        seconds: Callable[[], float],
        stopwatch: Callable[[], float] = time.monotonic,
    ) -> None:
        self._stopwatch = stopwatch
        self._user_of_token = user_of_token
        self._seconds = seconds
        self._callers: dict[str, Caller] = {}
        self._allowances: dict[str, tuple[float, float]] = {}  # calls left, and when
        self._efforts: dict[str, tuple[float, float]] = {}  # seconds left, and when
        self._held: Counter[tuple[str, str]] = Counter()  # connections, by user and limit
        self.limits = Limits()

    @property
    def has_users(self) -> bool:
        return bool(self._callers)

    def configure(self, users: Mapping[str, User], projects: Projects, limits: Limits) -> None:
        below: dict[str, set[str]] = {}
        for name in projects.listed:
            for project in projects.lineage(name):
                below.setdefault(project.name, set()).add(name)
        self._callers, self.limits = {}, limits
        for name, user in users.items():
            own = projects_of_user(name, user)
            reach = frozenset(own).union(*(below.get(project, ()) for project in own))
            self._callers[name] = Caller(name, user.admin, reach, own[0] if own else "default")

    def identify(self, token: str | None, uid: int | None) -> Caller:
        """`uid` is known on the Unix socket. Root and the daemon's own user could change its state anyway."""
        if token and self.has_users:
            if caller := self._callers.get(self._user_of_token(token) or ""):
                return caller
            raise Fault(FaultCode.NOT_AUTHENTICATED, "that token is not valid, or has been revoked")
        if uid is None:
            if self.has_users:
                raise Fault(FaultCode.NOT_AUTHENTICATED, "this daemon needs a token; the client reads HAIZEA_TOKEN")
            return ANYONE
        name = _login_name(uid)
        if name in self._callers:
            return self._callers[name]
        if not self.has_users or uid in (0, os.geteuid()):
            return Caller(name, is_admin=True)
        raise Fault(FaultCode.NOT_AUTHENTICATED, f"{name} is not one of this site's users")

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
        if caller.is_admin:
            yield
            return
        if (left := self._effort_left(caller)) <= 0:
            most = self.limits.effort
            pause = floor(-left * EFFORT_PERIOD_S / most) + 1
            limit = f"a user's slow calls may take {most:,} s a minute (limits.effort)"
            raise Fault(FaultCode.OVER_LIMIT, f"{limit}; try again in {pause:,} s")
        began = self._stopwatch()
        try:
            yield
        finally:
            if (spent := self._stopwatch() - began) > SLOW_SEARCH_S:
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

    def _connections_less(self, reserves: int) -> int:
        most = self.limits.connections
        return max(1, most - reserves * max(2, most // KEPT_CONNECTIONS))

    def _effort_left(self, caller: Caller) -> float:
        most, now = self.limits.effort, self._stopwatch()
        left, then = self._efforts.get(caller.name, (most, now))
        return min(most, left + (now - then) * most / EFFORT_PERIOD_S)


def _login_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"
