"""Who is calling, and what they may do."""

import os
import pwd
from collections.abc import Callable, Mapping
from typing import Any

from haizea import Fault, FaultCode
from haizead.formats.users import projects_of_user
from haizead.model.projects import Projects
from haizead.service.caller import Caller as Caller

BURST_S = 10
ANYONE = Caller("", is_admin=True)


class Gate:
    def __init__(self, user_of_token: Callable[[str], str | None], seconds: Callable[[], float]) -> None:
        self._user_of_token = user_of_token
        self._seconds = seconds
        self._callers: dict[str, Caller] = {}
        self._allowances: dict[str, tuple[float, float]] = {}  # calls left, and when
        self.limits: Mapping[str, int] = {}

    @property
    def has_users(self) -> bool:
        return bool(self._callers)

    def configure(self, users: Mapping[str, Any], projects: Projects, limits: Mapping[str, int]) -> None:
        below: dict[str, set[str]] = {}
        for name in projects.listed:
            for project in projects.lineage(name):
                below.setdefault(project.name, set()).add(name)
        self._callers, self.limits = {}, limits
        for name, user in users.items():
            own = projects_of_user(name, user)
            reach = frozenset(own).union(*(below.get(project, ()) for project in own))
            self._callers[name] = Caller(name, user["admin"], reach, own[0] if own else "default")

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
        rate, now = self.limits["calls_per_second"], self._seconds()
        left, then = self._allowances.get(caller.name, (rate * BURST_S, now))
        left = min(rate * BURST_S, left + rate * max(0, now - then))
        self._allowances[caller.name] = left - (left >= 1), now
        if left < 1:
            raise Fault(FaultCode.OVER_LIMIT, f"a user may make {rate:,} calls a second (limits.calls_per_second)")


def _login_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"
