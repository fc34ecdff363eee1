"""What the daemon needs of a reactor's clock, which tests replace with Twisted's `task.Clock`."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from twisted.internet.defer import Deferred

T = TypeVar("T")


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock(Protocol):
    def seconds(self) -> float: ...

    def callLater(self, delay: float, call: Callable[[], object], /) -> Timer: ...


class OffReactor(Protocol):
    def __call__(self, work: Callable[[], T], /) -> Deferred[T]: ...


def after(clock: Clock, seconds: float) -> Deferred[None]:
    elapsed: Deferred[None] = Deferred(lambda _: timer.cancel())
    timer = clock.callLater(seconds, lambda: elapsed.callback(None))
    return elapsed
