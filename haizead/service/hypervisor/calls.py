"""Blocking calls to one host, each on a thread of its own, so that a host that hangs holds up no other."""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from twisted.internet.defer import Deferred, DeferredLock, DeferredSemaphore
from twisted.python.failure import Failure

from haizead.service.driver import ActionError

MOST_AT_ONCE = 8

T = TypeVar("T")


class Calls:
    def __init__(self, reactor: Any, host: str) -> None:
        self._reactor = reactor
        self._host = host
        self._slots = DeferredSemaphore(MOST_AT_ONCE)
        self._locks: dict[Hashable, DeferredLock] = {}

    def is_busy(self, subject: Hashable) -> bool:
        return subject in self._locks

    def make(self, subject: Hashable, call: Callable[[], T], timeout: float, urgent: bool = False) -> Deferred[T]:
        """Calls about one subject take turns. One that has timed out may yet take effect, so it keeps its turn.

        An `urgent` call does not wait for one of the host's slots.
        """
        result: Deferred[T] = Deferred()
        lock = self._locks.setdefault(subject, DeferredLock())
        timer = self._reactor.callLater(
            timeout, result.errback, ActionError(f"{self._host}: no answer in {timeout:g} s")
        )

        def begin() -> Deferred[Any] | None:
            return None if result.called else self._on_a_thread(call)

        def conclude(outcome: Any) -> None:
            if not lock.locked and self._locks.get(subject) is lock:
                del self._locks[subject]
            if result.called:
                return
            timer.cancel()
            if isinstance(outcome, Failure):
                result.errback(ActionError(f"{self._host}: {outcome.getErrorMessage() or outcome.type}"))
            else:
                result.callback(outcome)

        lock.run(begin if urgent else lambda: self._slots.run(begin)).addBoth(conclude)
        return result

    def _on_a_thread(self, call: Callable[[], T]) -> Deferred[T]:
        """Not from a pool: a thread that hangs must neither be waited for at exit nor use up another host's."""
        done: Deferred[T] = Deferred()

        def run() -> None:
            try:
                self._reactor.callFromThread(done.callback, call())
            except Exception as error:
                self._reactor.callFromThread(done.errback, error)

        threading.Thread(target=run, name=self._host, daemon=True).start()
        return done
