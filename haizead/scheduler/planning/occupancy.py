"""What really is on the hosts, which can lag behind the plan."""

from haizead.model.booking import hosts_of
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.lease import Run
from haizead.model.site import Site
from haizead.slots.load import Load


class Occupancy:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.load = Load(site)
        self.runs: set[Run] = set()
        self.overdue: dict[Run, int] = {}  # runs that are still there though their booking is gone, and since when

    def enter(self, run: Run) -> bool:
        """The gate of every start: refuses VMs for which the hosts have no room right now."""
        demand, placement = run.booking.demand, run.booking.placement
        if not self.load.admits(demand, placement):
            return False
        self.load.add(demand, placement)
        self.runs.add(run)
        return True

    def leave(self, run: Run) -> None:
        if run in self.runs:
            self.runs.remove(run)
            self.load.add(run.booking.demand, run.booking.placement, -1)
        self.overdue.pop(run, None)

    def recount(self) -> None:
        """After `runs` has been put back."""
        self.load = Load(self._site)
        for run in self.runs:
            self.load.add(run.booking.demand, run.booking.placement)

    def overdue_hosts(self, failing_only: bool = False) -> HostSet:
        hosts = NO_HOSTS
        for run in self.overdue:
            if run.failures or not failing_only:
                hosts |= hosts_of(run.booking.placement)
        return hosts

    def is_clearing(self, now: int) -> bool:
        """Whether hosts given up in this very second may yet be empty within it."""
        return now in self.overdue.values()
