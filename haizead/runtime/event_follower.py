"""Goes through the log of events from a stored bookmark. A slow reader only falls behind, and a restart goes on."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from twisted.internet.defer import Deferred

from haizead.runtime.event_waiters import EventWaiters
from haizead.runtime.storage import Storage
from haizead.store.events import EventLog

RETRY_S, IDLE_WAIT_S = 2, 3600

log = logging.getLogger(__name__)


class EventFollower:
    def __init__(self, storage: Storage, events: EventLog, waiters: EventWaiters, bookmark: str) -> None:
        self._storage = storage
        self._waiters = waiters
        self._bookmark = bookmark  # its key in the store
        self._is_following = False
        self.events = events
        self.is_on = False
        self.after: int | None = storage.get_meta(bookmark, int | None)  # the last event that is dealt with

    @property
    def backlog(self) -> int:
        return 0 if self.after is None else self.events.last_id() - self.after

    def follow(self, read_on: Callable[[int], Awaitable[bool]], job: str) -> None:
        """If it was off, from now on. `read_on` moves past some events, and returns whether it found any."""
        self.is_on = True
        if self.after is None:
            self._begin_after(self.events.last_id())
        if not self._is_following:
            Deferred.fromCoroutine(self._follow(read_on, job))

    def move_past(self, event_id: int) -> None:
        self.after = event_id

    def switch_off(self) -> None:
        """What happens until it follows again is passed over."""
        self.is_on = False
        if self.after is not None:
            self._begin_after(None)

    def stop(self) -> None:
        self.is_on = False

    async def leave_bookmark(self) -> None:
        with suppress(OSError):  # the engine tells of a failing disk
            await self._storage.set_meta(self._bookmark, self.after)

    def _begin_after(self, event_id: int | None) -> None:
        self.after = event_id
        Deferred.fromCoroutine(self.leave_bookmark())

    async def _follow(self, read_on: Callable[[int], Awaitable[bool]], job: str) -> None:
        self._is_following = True
        while self.is_on and self.after is not None:
            try:
                if self.backlog <= 0 or not await read_on(self.after):
                    await self._waiters.wait(IDLE_WAIT_S)
            except Exception as error:
                if not isinstance(error, OSError):  # the engine tells of a failing disk
                    log.exception("Cannot %s for now", job)
                await self._waiters.wait(RETRY_S)
        self._is_following = False
