"""Shares the reactor between callers, so that none of them holds up what is due.

Twisted handles every readable socket before it looks at its timers, so slow calls that arrive together would add up.
"""

from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Hashable

from twisted.internet.defer import Deferred

from haizead.runtime.clock import Clock, after

LEASES_PER_STEP = 4  # of the queue or a forecast, between two looks at the time
LONGEST_ROUND_S = 0.02
ITERATIONS_IN_A_BREAK = 4  # a new connection is accepted, read and answered in three


class TimeSlicer:
    """A round of turns lasts until the reactor next gets to its timers. A long one is followed by a break.

    Those in one line go in order of arrival, and the line that has had the least time goes first.
    """

    def __init__(
        self, clock: Clock, stopwatch: Callable[[], float], send_due_actions: Callable[[], Awaitable[None]]
    ) -> None:
        self._clock = clock
        self._stopwatch = stopwatch
        self._send_due_actions = send_due_actions
        self._lines: dict[Hashable, deque[Deferred[None]]] = {}
        self._time_had: dict[Hashable, float] = defaultdict(float)
        self._least_time = 0.0  # a line gains no credit by being idle
        self._round_began: float | None = None
        self._turn: tuple[Hashable, float] | None = None  # whose it is, and since when
        self._is_on_break = self._is_stopped = False

    @property
    def is_time_up(self) -> bool:
        began = self._round_began
        return self._is_on_break or (began is not None and self._stopwatch() - began > LONGEST_ROUND_S)

    async def take_turn(self, line: Hashable) -> None:
        """The turn lasts until the caller next waits for something."""
        if self._lines or self.is_time_up or self._is_stopped:
            self._end_turn()
            self._time_had[line] = max(self._time_had[line], self._least_time)
            turn: Deferred[None] = Deferred()
            self._lines.setdefault(line, deque()).append(turn)
            await turn
        else:
            self._begin_turn(line)

    def note_work(self) -> None:
        """Work that waits for no turn counts towards the round too."""
        if self._round_began is None and not self._is_on_break:
            self._round_began = self._stopwatch()
            self._clock.callLater(0, lambda: Deferred.fromCoroutine(self._end_round()))

    def stop(self) -> None:
        """Those who wait are never answered, and learn of it when their connections close."""
        self._is_stopped = True

    def _begin_turn(self, line: Hashable) -> None:
        self._end_turn()
        self.note_work()
        self._least_time = self._time_had[line] = max(self._time_had[line], self._least_time)
        self._turn = line, self._stopwatch()

    def _end_turn(self) -> None:
        if self._turn:
            line, began = self._turn
            self._time_had[line] += self._stopwatch() - began
            self._turn = None

    async def _end_round(self) -> None:
        self._end_turn()
        self._is_on_break, self._round_began = self.is_time_up, None
        if self._is_on_break:
            for _ in range(ITERATIONS_IN_A_BREAK):
                await after(self._clock, 0)
                await self._send_due_actions()
            self._is_on_break = False
        while self._lines and not self.is_time_up and not self._is_stopped:
            line = min(self._lines, key=self._time_had.__getitem__)
            turn = self._lines[line].popleft()
            if not self._lines[line]:
                del self._lines[line]
            self._begin_turn(line)
            turn.callback(None)
            self._end_turn()
