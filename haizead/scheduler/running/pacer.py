"""Shares each disk and link among the VMs that use it, and keeps track of how fast that lets their leases work."""

from collections.abc import Iterator
from math import ceil

from haizead.model import hostset
from haizead.model.hostset import HostSet
from haizead.model.lease import Lease, Run
from haizead.model.resources import BANDWIDTHS, DISK
from haizead.scheduler.planning.occupancy import Occupancy
from haizead.scheduler.planning.plan import Plan
from haizead.slots.needs import needs_of, source_of


class Pacer:
    """A VM's share of a device is the device's capacity x its demand / the sum of the demands on it."""

    def __init__(self, plan: Plan, occupancy: Occupancy) -> None:
        self._plan = plan
        self._site = plan.site
        self._occupancy = occupancy

    def review(self) -> None:
        """VMs have come or gone."""
        plan = self._plan
        for run in self._occupancy.runs:
            lease = plan.leases[run.booking.lease_id]
            if lease.pace and lease.pace.speed and (speed := self.speed_of(run)) != lease.pace.speed:
                plan.rouse(lease)
                lease.pace.change(plan.now, speed)

    def pause(self, lease: Lease) -> None:
        """What a lease has gained on the worst case need not be booked when it resumes."""
        assert lease.pace
        lease.pace.change(self._plan.now, 0)
        if lease.request.kind == "best-effort":
            worst = ceil((lease.pace.work - lease.pace.done) * self._site.io_overbooking)
            lease.work_left = max(1, min(lease.work_left, worst))

    def speed_of(self, run: Run) -> float:
        """That of its slowest VM, on its most crowded device."""
        speed = 1.0
        for need, hosts in needs_of(run.booking.demand, run.booking.placement).items():
            for device, amount in self._site.packing.unpack(need):
                if amount and device in BANDWIDTHS:
                    speed = min(speed, *self._supply(device, hosts))
        return speed

    def shares_of(self, run: Run) -> dict[tuple[int, str], dict[str, float]]:
        """A remote read gets the lesser of its shares at the two ends."""
        demand, shares = run.booking.demand, dict[tuple[int, str], dict[str, float]]()
        for group, hosts, _, source in run.booking.placement if run in self._occupancy.runs else ():
            wanted = {name: amount for name, amount in demand.groups[group].resources if name in BANDWIDTHS}
            for position in hostset.positions(hosts) if wanted else ():
                host = hostset.span(position, position + 1)
                is_local = host & demand.inputs
                ends = host if is_local else host | source_of(demand, source)
                had = shares.setdefault((group, self._site.names.names[position]), {})
                for device in [DISK] * (DISK in wanted) if is_local else wanted:
                    share = wanted[device] * min(self._supply(device, ends))
                    had[device] = min(share, had.get(device, share))
        return shares

    def _supply(self, device: str, hosts: HostSet) -> Iterator[float]:
        """Capacity over demand, for each load that one of the hosts has."""
        site = self._site
        place = sorted(site.totals).index(device)
        for kind in site.classes:
            bookable = dict(site.packing.unpack(kind.capacity))[device]
            for free in self._occupancy.load.free_on(hosts & kind.hosts):
                if used := bookable - free[place]:
                    yield dict(kind.resources)[device] / used
