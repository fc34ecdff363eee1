"""Runs the operator's command for each event, one at a time and in order."""

import json
import logging
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.protocol import ProcessProtocol
from twisted.python.failure import Failure

from haizead.runtime.engine import Engine
from haizead.runtime.event_recorder import event_view

BOOKMARK = "hook"  # the id of the last event that it has had
EVENTS_PER_BOOKMARK = 20
RETRY_S, IDLE_WAIT_S = 2, 3600

log = logging.getLogger(__name__)


class Hook:
    """It reads from the log, so a slow command only falls behind, and a restart goes on where it was."""

    def __init__(self, reactor: Any, engine: Engine) -> None:
        self._reactor = reactor
        self._engine = engine
        self._command: Sequence[str] = ()
        self._timeout = 0
        self._is_following = False
        self._process: _Process | None = None
        self._after: int | None = engine.database.get_meta(BOOKMARK, int | None)

    @property
    def backlog(self) -> int:
        return 0 if self._after is None else self._engine.database.events.last_id() - self._after

    def configure(self, command: Sequence[str], timeout: int) -> None:
        """A command that is new gets the events from now on."""
        self._command, self._timeout = command, timeout
        if bool(command) != (self._after is not None):
            self._after = self._engine.database.events.last_id() if command else None
            Deferred.fromCoroutine(self._leave_bookmark())
        if command and not self._is_following:
            Deferred.fromCoroutine(self._follow())

    async def stop(self) -> None:
        self._command = ()
        if self._process:
            self._process.kill()
        if self._after is not None:
            await self._leave_bookmark()

    async def _follow(self) -> None:
        self._is_following = True
        while self._command and self._after is not None:
            try:
                await self._run_next(self._after)
            except Exception:
                log.exception("Cannot run the hook for now")
                await self._engine.event_waiters.wait(RETRY_S)
        self._is_following = False

    async def _run_next(self, after: int) -> None:
        events = self._engine.database.events.read(after, EVENTS_PER_BOOKMARK)
        for event_id, event in events:
            trouble = await self._run(json.dumps(event_view(event_id, event)))
            if not self._command:
                return
            if trouble:
                log.warning("The hook failed on event %d: %s", event_id, trouble)
            self._after = event_id
        await (self._leave_bookmark() if events else self._engine.event_waiters.wait(IDLE_WAIT_S))

    async def _run(self, line: str) -> str:
        self._process = process = _Process(f"{line}\n".encode())
        # A session of its own, so that whatever it starts can be ended with it.
        command = ["setsid", "--wait", *self._command]
        try:
            self._reactor.spawnProcess(process, command[0], command, os.environ, childFDs={0: "w", 1: 2, 2: 2})
        except OSError as error:
            return str(error)
        timer = self._reactor.callLater(self._timeout, process.kill)
        status = await process.exited
        self._process = None
        if not timer.active():
            return f"it was killed after {self._timeout} s"
        timer.cancel()
        return "" if status == 0 else "a signal ended it" if status is None else f"it ended with status {status}"

    async def _leave_bookmark(self) -> None:
        with suppress(OSError):  # the engine tells of a failing disk
            await self._engine.in_store_thread(partial(self._engine.database.set_meta, BOOKMARK, self._after))


class _Process(ProcessProtocol):
    transport: Any

    def __init__(self, message: bytes) -> None:
        self._message = message
        self.exited: Deferred[int | None] = Deferred()

    def connectionMade(self) -> None:
        self.transport.write(self._message)
        self.transport.closeStdin()

    def processExited(self, reason: Failure) -> None:
        self.exited.callback(getattr(reason.value, "exitCode", None))

    def kill(self) -> None:
        if pid := self.transport and self.transport.pid:
            for kill in (os.killpg, os.kill):
                with suppress(OSError):
                    kill(pid, signal.SIGKILL)
