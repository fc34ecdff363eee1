from collections.abc import Sequence

from haizead.plugins import Lease, Site


class SmallFirst:
    """Serves the least work first, but nobody waits longer than `patience` seconds for its turn."""

    def __init__(self, patience: int = 3600) -> None:
        self.patience = patience

    def order(self, leases: Sequence[Lease], site: Site) -> list[Lease]:
        def rank(lease: Lease) -> int:
            overdue = site.now - lease.submitted > self.patience
            return 0 if overdue else lease.vms * lease.work_left

        return sorted(leases, key=rank)
