"""Wakes those who wait for the next event."""

from twisted.internet.defer import Deferred

from haizead.runtime.clock import Clock, Timer


class EventWaiters:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._waiters: dict[Deferred[bool], Timer] = {}

    def wait(self, seconds: float) -> Deferred[bool]:
        """Fires with whether there are new events."""
        waiter: Deferred[bool] = Deferred()
        self._waiters[waiter] = self._clock.callLater(seconds, lambda: self._time_out(waiter))
        return waiter

    def give_up(self, waiter: Deferred[bool]) -> None:
        """It fires now, with none."""
        if timer := self._waiters.get(waiter):
            timer.cancel()
            self._time_out(waiter)

    def wake_all(self, has_events: bool = True) -> None:
        waiters, self._waiters = self._waiters, {}
        for waiter, timer in waiters.items():
            timer.cancel()
            waiter.callback(has_events)

    def _time_out(self, waiter: Deferred[bool]) -> None:
        del self._waiters[waiter]
        waiter.callback(False)
