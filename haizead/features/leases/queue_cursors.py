"""Where a reader of the queue has got to. A place would not do, as leases leave and change places between pages."""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from zlib import crc32

from haizea.common.faults import Fault, FaultCode

FIRST_CURSOR = 2**30  # they stay within XML-RPC's int, and above any place in a queue
MOST_BYTES = 32 * 2**20
_BYTES_OF_AN_EMPTY_ONE = 200


class QueueCursors:
    """A cursor stands for the leases that have been listed. To make room, whoever has most loses their oldest."""

    def __init__(self) -> None:
        self._listed: dict[str, dict[int, bytes]] = {}
        self._bytes: Counter[str] = Counter()
        self._total_bytes = 0

    def passed(self, user: str, after: int, queue: Sequence[int]) -> set[int]:
        """The ids that are not to be listed again. What is no cursor is a number of places."""
        if after < FIRST_CURSOR:
            return set(queue[:after])
        if after not in self._listed.get(user, {}):
            raise Fault(FaultCode.CONFLICT, "after: the daemon no longer has that listing of the queue; begin again")
        return set(array("Q", self._listed[user][after])).intersection(queue)

    def cursor_for(self, user: str, lease_ids: Iterable[int]) -> int:
        """The same leases get the same one, so a page that is asked for again and again takes no more room."""
        packed, own = array("Q", sorted(lease_ids)).tobytes(), self._listed.setdefault(user, {})
        cursor = FIRST_CURSOR + crc32(packed) % (FIRST_CURSOR // 2)
        while own.get(cursor, packed) != packed:
            cursor += 1
        if cursor in own:
            self._forget(user, cursor)
        while self._total_bytes > MOST_BYTES:
            ((greediest, _),) = self._bytes.most_common(1)
            self._forget(greediest, next(iter(self._listed[greediest])))
        own[cursor] = packed
        self._count(user, len(packed) + _BYTES_OF_AN_EMPTY_ONE)
        return cursor

    def _forget(self, user: str, cursor: int) -> None:
        self._count(user, -len(self._listed[user].pop(cursor)) - _BYTES_OF_AN_EMPTY_ONE)

    def _count(self, user: str, size: int) -> None:
        self._bytes[user] += size
        self._total_bytes += size
