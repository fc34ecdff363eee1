"""When each lease next needs attention."""

from collections.abc import Callable
from heapq import heapify, heappop, heappush

from haizead.model.booking import FOREVER

ENDS, STARTS = 0, 1  # their order within one second


class Agenda:
    def __init__(self) -> None:
        self.soonest = FOREVER  # nothing is due before then
        self._heap: list[tuple[int, int, int]] = []
        self._entries: dict[int, tuple[int, int, int]] = {}  # heap items that are not in here are stale

    def set(self, lease_id: int, time: int, rank: int) -> None:
        if time == FOREVER:
            self.clear(lease_id)
            return
        entry = self._entries[lease_id] = time, rank, lease_id
        heappush(self._heap, entry)
        if time < self.soonest:
            self.soonest = time
        if len(self._heap) > 2 * len(self._entries) + 1000:
            self._heap = list(self._entries.values())
            heapify(self._heap)

    def clear(self, lease_id: int) -> None:
        self._entries.pop(lease_id, None)

    def restorer(self, lease_id: int) -> Callable[[], None]:
        """A function that sets the lease's entry back to what it is now."""
        entry = self._entries.get(lease_id)
        return lambda: self.set(lease_id, entry[0], entry[1]) if entry else self.clear(lease_id)

    def next_time(self) -> int:
        heap = self._heap
        while heap and self._entries.get(heap[0][2]) is not heap[0]:
            heappop(heap)
        self.soonest = heap[0][0] if heap else FOREVER
        return self.soonest

    def pop_due(self, now: int) -> int | None:
        if self.next_time() > now:
            return None
        return self._entries.pop(heappop(self._heap)[2])[2]
