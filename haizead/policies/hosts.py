"""Built-in host selection, besides the tight packing that the scheduler does by itself."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from haizead.model.resources import BANDWIDTHS
from haizead.plugins import Host, Lease

CROWD = 4  # preemptible leases on a host, beyond which more make no difference


class First:
    def order(self, hosts: Sequence[Host], lease: Lease) -> Sequence[Host]:
        return hosts


class Locality:
    """The scheduler itself puts the hosts that have the lease's image first."""

    def order(self, hosts: Sequence[Host], lease: Lease) -> list[Host]:
        return sorted(hosts, key=lambda host: (not host.holds_input, _load(host, BANDWIDTHS), _load(host, host.free)))


def _load(host: Host, resources: Iterable[str]) -> float:
    return max((1 - host.free[name] / host.capacity[name] for name in resources if name in host.capacity), default=0)


class Greedy:
    def order(self, hosts: Sequence[Host], lease: Lease) -> list[Host]:
        return sorted(hosts, key=lambda host: -self.score(host, lease))

    def score(self, host: Host, lease: Lease) -> float:
        undisturbed = (CROWD - min(host.preemptible_leases, CROWD)) / CROWD
        capacity = fmean(host.free[name] / host.capacity[name] for name in lease.resources if name in host.capacity)
        return 0.5 * undisturbed + 0.25 * capacity + 0.25 * min(1, host.steady_for / lease.work_left)
