"""How fairly projects were served while they competed."""

from collections import Counter, defaultdict
from functools import lru_cache

from haizead.model.lease import Lease
from haizead.model.site import Site


class Fairness:
    """Whenever several projects have leases waiting, what they hold between them is due to them by their weights."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._changes: list[tuple[int, str, int, int]] = []  # (time, project, in leases waiting, in what it holds)

    def add(self, lease: Lease) -> None:
        project, held = lease.request.project, lease.demand.total - lease.demand.quota
        waits = int(lease.request.kind == "best-effort" and lease.state != "rejected")
        self._changes += (lease.submitted, project, waits, 0), (lease.history[-1][0], project, -waits, 0)
        for run in lease.runs:
            if run.occupied is not None and run.vacated is not None:
                self._changes += (run.occupied, project, -waits, held), (run.vacated, project, waits, -held)

    def index(self) -> float | None:
        """Jain's index of what each had over what it was due: 1 is fair, and 1/n is all to one of n."""
        waiting: Counter[str] = Counter()
        held: Counter[str] = Counter()
        had, due = defaultdict[str, float](float), defaultdict[str, float](float)
        shares_among, share_of = lru_cache(1024)(self._site.projects.shares), lru_cache(4096)(self._site.dominant_share)
        last = 0
        for time, project, waits, amounts in sorted(self._changes):
            if time > last and len(waiting) > 1:
                uses = {name: share_of(held[name]) * (time - last) for name in waiting}
                in_all = sum(uses.values())
                for name, share in shares_among(tuple(sorted(waiting))).items():
                    had[name] += uses[name]
                    due[name] += in_all * share
            last = time
            held[project] += amounts
            waiting[project] += waits
            if not waiting[project]:
                del waiting[project]
        ratios = [had[name] / amount for name, amount in due.items() if amount]
        return sum(ratios) ** 2 / (len(ratios) * sum(ratio**2 for ratio in ratios)) if ratios else None
