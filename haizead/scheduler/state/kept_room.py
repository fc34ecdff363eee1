"""The room for kept disks that is spoken for on each host."""

from collections import Counter, defaultdict
from functools import partial

from haizead.model.journal import Journal

WHERE_THEY_LIE = 0  # stands for the set itself, where a lease's id is expected


class KeptRoom:
    """A set holds room where it lies, and wherever its leases are booked. It is in one place at a time, so on each
    host the largest of those holds counts."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._sizes: defaultdict[tuple[str, str], Counter[int]] = defaultdict(Counter)  # by key and host
        self.holds: dict[tuple[str, int], Counter[str]] = {}  # MiB by host, for a key and a lease's id
        self.total: Counter[str] = Counter()  # MiB by host

    def of(self, key: str, host: str) -> int:
        return max(self._sizes.get((key, host), ()), default=0)

    def hold(self, key: str, lease_id: int, sizes: Counter[str]) -> None:
        """In place of that lease's earlier hold."""
        if (old := self.holds.get((key, lease_id), Counter())) == sizes:
            return
        self._journal.on_undo(partial(self.hold, key, lease_id, old))
        for host in old.keys() | sizes.keys():
            before = self.of(key, host)
            self._sizes[key, host] += Counter({sizes[host]: bool(sizes[host])})
            self._sizes[key, host] -= Counter({old[host]: 1})
            self.total[host] += self.of(key, host) - before
            if not self._sizes[key, host]:
                del self._sizes[key, host]
        self.holds[key, lease_id] = sizes
        if not sizes:
            del self.holds[key, lease_id]
