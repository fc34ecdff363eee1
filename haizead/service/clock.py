"""What the daemon needs of a reactor's clock, which tests replace with Twisted's `task.Clock`."""

from collections.abc import Callable
from typing import Protocol

from twisted.internet.defer import Deferred


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    def seconds(self) -> float: ...

    def callLater(self, delay: float, call: Callable[[], object], /) -> Timer: ...


def after(clock: Clock, seconds: float) -> Deferred[None]:
    elapsed: Deferred[None] = Deferred()
    clock.callLater(seconds, lambda: elapsed.callback(None))
    return elapsed
