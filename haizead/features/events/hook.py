"""Runs the operator's command for each event, one at a time and in order."""

import json
import logging
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.protocol import ProcessProtocol
from twisted.python.failure import Failure

from haizead.runtime.event_follower import EventFollower
from haizead.runtime.event_recorder import event_view

EVENTS_PER_BOOKMARK = 20
log = logging.getLogger(__name__)


class Hook:
    def __init__(self, reactor: Any, follower: EventFollower) -> None:
        self._reactor = reactor
        self._follower = follower
        self._command: Sequence[str] = ()
        self._timeout = 0
        self._process: _Process | None = None

    def configure(self, command: Sequence[str], timeout: int) -> None:
        self._command, self._timeout = command, timeout
        if command:
            self._follower.follow(self._run_next, "run the hook")
        else:
            self._follower.switch_off()

    async def stop(self) -> None:
        self._follower.stop()
        if self._process:
            self._process.kill()
        if self._follower.after is not None:
            await self._follower.leave_bookmark()

    async def _run_next(self, after: int) -> bool:
        follower = self._follower
        if not (events := follower.events.read(after, EVENTS_PER_BOOKMARK)):
            return False
        for event_id, event in events:
            trouble = await self._run(json.dumps(event_view(event_id, event)))
            if not follower.is_on:
                return True
            if trouble:
                log.warning("The hook failed on event %d: %s", event_id, trouble)
            follower.move_past(event_id)
        await follower.leave_bookmark()
        return True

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
        if status is None:
            return "a signal ended it"
        return f"it ended with status {status}" if status else ""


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
