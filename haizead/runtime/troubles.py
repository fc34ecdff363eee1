"""What has gone wrong with the scheduler lately, for the log and for those who ask how the daemon is."""

import logging

from haizead.runtime.clock import Clock

ERROR_SHOWN_FOR_S = 60
POLICY_ERROR_SHOWN_FOR_S = 3600  # it may be asked only now and then
CLOCK_TOLERANCE_S = 5

log = logging.getLogger(__name__)


class Troubles:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._failed_at = -ERROR_SHOWN_FOR_S
        self._policy_failed_at = -POLICY_ERROR_SHOWN_FOR_S
        self._failed_policy = ""
        self._clock_is_behind = False

    def worst(self, managers_time: int) -> str:
        now = self._clock.seconds()
        if now < managers_time - CLOCK_TOLERANCE_S:
            return "the clock has gone back, and leases stand still"
        if 0 <= now - self._failed_at < ERROR_SHOWN_FOR_S:
            return "the scheduler has met an error; see the log"
        if 0 <= now - self._policy_failed_at < POLICY_ERROR_SHOWN_FOR_S:
            return f"the {self._failed_policy} policy has failed, and its fallback was used; see the log"
        return ""

    def log_error(self) -> None:
        """While it is being handled."""
        log.exception("The scheduler met an error, and goes on in a second")
        self.note_error()

    def note_error(self) -> None:
        self._failed_at = int(self._clock.seconds())

    def note_failed_policy(self, role: str) -> None:
        self._policy_failed_at, self._failed_policy = int(self._clock.seconds()), role

    def note_lag(self, seconds: int) -> None:
        """Of the clock, behind the manager's time."""
        is_behind = seconds > CLOCK_TOLERANCE_S
        if is_behind and not self._clock_is_behind:
            log.warning("The clock has gone back %d s. Leases stand still until it catches up.", seconds)
        self._clock_is_behind = is_behind
