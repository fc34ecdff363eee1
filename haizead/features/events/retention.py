"""Deletes finished leases and events once they are older than the retention time."""

import logging

from twisted.internet.defer import Deferred

from haizead.runtime.clock import Clock, Timer
from haizead.runtime.storage import Storage

LONGEST_PAUSE_S = 3600

log = logging.getLogger(__name__)


class RetentionSweeper:
    def __init__(self, clock: Clock, storage: Storage) -> None:
        self._clock = clock
        self._storage = storage
        self._retention: int | None = None
        self._timer: Timer | None = None

    def configure(self, retention: int | None) -> None:
        """None keeps everything."""
        self._retention = retention
        self._sweep_in(0)

    def _sweep_in(self, seconds: int) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if self._retention is not None:
            self._timer = self._clock.callLater(seconds, lambda: Deferred.fromCoroutine(self._sweep()))

    async def _sweep(self) -> None:
        self._timer, more = None, False
        assert self._retention is not None
        before, pause = int(self._clock.seconds()) - self._retention, min(self._retention, LONGEST_PAUSE_S)
        try:
            more = await self._storage.purge(before)
        except OSError as error:
            log.warning("Cannot delete old leases: %s", error)
        self._sweep_in(0 if more else pause)
