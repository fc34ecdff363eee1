"""The energy that a site takes."""

from collections import Counter
from collections.abc import Iterable

from haizead.formats.hosts import HostEntry
from haizead.model import hostnames, hostset
from haizead.model.hostset import HostSet
from haizead.model.lease import Lease
from haizead.model.site import Site

JOULES_IN_A_KWH = 3_600_000


class EnergyMeter:
    """A host's power goes from `idle` to `full` in step with the share of its CPU that VMs hold."""

    def __init__(self, site: Site, entries: Iterable[HostEntry]) -> None:
        self._idle_watts = 0.0
        self._slopes: dict[float, HostSet] = {}  # the hosts that take so many more watts for each unit of CPU
        self._changes: Counter[int] = Counter()  # in the watts above idle, at each time
        for entry in entries:
            if entry.power:
                hosts = sum(map(site.names.find, hostnames.expand(entry.names)))
                slope = (entry.power.full - entry.power.idle) / (dict(entry.resources)["cpu"] or 1)
                self._idle_watts += entry.power.idle * hostset.size(hosts)
                self._slopes[slope] = self._slopes.get(slope, 0) | hosts

    def add(self, lease: Lease) -> None:
        for run in lease.runs:
            if run.occupied is not None and run.vacated is not None:
                groups = run.booking.demand.groups
                watts = sum(
                    slope * vms * dict(groups[group].resources)["cpu"] * hostset.size(hosts & like)
                    for group, hosts, vms, _ in run.booking.placement
                    for slope, like in self._slopes.items()
                )
                self._changes.update({run.occupied: watts})
                self._changes.subtract({run.vacated: watts})

    def kwh(self, start: int, end: int) -> float:
        busy = sum(watts * (end - max(start, time)) for time, watts in self._changes.items() if time < end)
        return (busy + self._idle_watts * max(0, end - start)) / JOULES_IN_A_KWH
