"""Sets aside a host that keeps failing, and takes it back when it works again."""

import logging
from collections import Counter

from twisted.internet.defer import Deferred

from haizead.drivers.host_driver import HostError
from haizead.drivers.protocol import SiteDriver
from haizead.runtime.clock import Timer
from haizead.runtime.commands import Commands

FAILURES_BEFORE_A_CHECK = 3

log = logging.getLogger(__name__)


class HostProbation:
    """A check decides, because a user's broken image must not take hosts from everyone else."""

    def __init__(self, engine: Commands, driver: SiteDriver, recheck_s: int) -> None:
        self._engine = engine
        self._driver = driver
        self._recheck_s = recheck_s
        self._failures: Counter[str] = Counter()  # since each host's last check
        self._checking: set[str] = set()
        self._timer: Timer | None = None

    def start(self) -> None:
        self._timer = self._engine.clock.callLater(self._recheck_s, self._recheck)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    def note_failure(self, host: str, error: str) -> None:
        self._failures[host] += 1
        if self._failures[host] >= FAILURES_BEFORE_A_CHECK and not self._is_set_aside(host):
            Deferred.fromCoroutine(self._check(host, error))

    def _recheck(self) -> None:
        manager = self._engine.manager
        self.start()
        for host in manager.hosts.reasons_set_aside:
            Deferred.fromCoroutine(self._check(manager.site.names.format(host), ""))

    async def _check(self, host: str, last_error: str) -> None:
        if host in self._checking or self._driver.why_down(host):
            return
        self._checking.add(host)
        try:
            await self._driver.try_host(host)
        except HostError as error:
            if last_error and not self._driver.why_down(host):  # one that is down is out of use already
                cause = str(error).removeprefix(f"{host}: ")
                self._tell(host, f"{self._failures[host]} actions have failed there, and so has a check: {cause}")
        else:
            if self._is_set_aside(host):
                self._tell(host, None)
        finally:
            self._checking.remove(host)
            del self._failures[host]

    def _is_set_aside(self, host: str) -> bool:
        return self._engine.manager.site.names.find(host) in self._engine.manager.hosts.reasons_set_aside

    def _tell(self, host: str, reason: str | None) -> None:
        def tell() -> None:
            engine.manager.hosts.set_aside(engine.manager.site.names.find(host) & engine.manager.site.hosts, reason)
            engine.record_event("host", host=host, what="set aside" if reason else "passed a check", reason=reason)

        engine = self._engine
        log.log(
            logging.WARNING if reason else logging.INFO, "%s is %s", host, f"set aside: {reason}" if reason else "back"
        )
        engine.notify_manager(tell)
