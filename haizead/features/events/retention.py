"""Deletes finished leases and events once they are older than the retention time."""

import logging
from functools import partial

from twisted.internet.defer import Deferred

from haizead.runtime.clock import Timer
from haizead.runtime.engine import Engine

LONGEST_PAUSE_S = 3600

log = logging.getLogger(__name__)


class RetentionSweeper:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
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
            self._timer = self._engine.clock.callLater(seconds, lambda: Deferred.fromCoroutine(self._sweep()))

    async def _sweep(self) -> None:
        self._timer, engine, more = None, self._engine, False
        assert self._retention is not None
        before, pause = int(engine.clock.seconds()) - self._retention, min(self._retention, LONGEST_PAUSE_S)
        try:
            more = await engine.in_store_thread(partial(engine.database.purge, before))
        except OSError as error:
            log.warning("Cannot delete old leases: %s", error)
        self._sweep_in(0 if more else pause)
