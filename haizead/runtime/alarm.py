"""The engine's one timer, which is set in the manager's time."""

from collections.abc import Callable

from haizead.runtime.clock import Clock, Timer

LONGEST_SLEEP_S = 5  # the reactor does not notice a step of the clock while it sleeps


class Alarm:
    def __init__(self, clock: Clock, ring: Callable[[], None]) -> None:
        self._clock = clock
        self._ring = ring
        self._timer: Timer | None = None
        self._set_for: int | None = None

    def set(self, time: int | None, now: int) -> None:
        """It may ring early."""
        if time == self._set_for:
            return
        if self._timer:
            self._timer.cancel()
        self._timer, self._set_for = None, time
        if time is not None:
            delay = max(0, time - self._clock.seconds()) if time > now else 0
            self._timer = self._clock.callLater(min(delay, LONGEST_SLEEP_S), self._on_timer)

    def _on_timer(self) -> None:
        self._timer = self._set_for = None
        self._ring()
