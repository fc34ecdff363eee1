"""The room that hosts have for kept disks. It is booked from when a lease is given its hosts, and for good."""

from collections import Counter
from collections.abc import Callable

from haizead.model import hostset
from haizead.model.booking import Booking, Placement, Share, moved
from haizead.model.disks import DiskSet
from haizead.model.hostset import HostSet
from haizead.model.lease import Lease
from haizead.model.settings import UNLIMITED
from haizead.model.site import Demand
from haizead.model.vm_places import places_in
from haizead.scheduler.state.scheduler_state import SchedulerState
from haizead.slots.load import Load

MOST_TRIES = 8  # each leaves out the hosts that the last one would have overfilled


def is_limited(state: SchedulerState) -> bool:
    return state.settings.keep_space is not None or "disk" in state.site.totals


def space_on(state: SchedulerState, host: str) -> int:
    """All that the host has for kept disks, in MiB."""
    if state.settings.keep_space is not None:
        return state.settings.keep_space
    position = state.site.names.find(host)
    resources = next((kind.resources for kind in state.site.classes if kind.hosts & position), ())
    return dict(resources).get("disk", UNLIMITED)


def hold_room(state: SchedulerState, lease: Lease, booking: Booking | None = None, placement: Placement = ()) -> None:
    """Where the lease is booked, with `booking` at that placement. It stays held until the lease is placed again."""
    if not is_limited(state) or not (disks := state.kept.of(lease)).is_kept:
        return
    bookings = [run.booking for run in (lease.run, *lease.later_runs) if run] + [lease.future_booking]
    # The runs of a deadline lease are placed one by one, and only then given to it.
    sizes = state.kept.room.holds.get((disks.key, lease.id)) if booking and lease.request.deadline else None
    for each in {placement, *(other.placement for other in bookings if other and other is not booking)}:
        sizes = (sizes or Counter()) | disks.sizes_at(places := places_in(each, state.site.names.names))
        state.effort.spend(len(places))
    state.kept.room.hold(disks.key, lease.id, sizes or Counter())


class KeepSpace:
    """What one set of disks may take of each host, as things are now."""

    def __init__(self, state: SchedulerState, disks: DiskSet) -> None:
        self._state, self._disks, self._names = state, disks, state.site.names

    def on(self, host: str) -> int:
        """MiB. What it has booked already stays its own."""
        room = space_on(self._state, host)
        own = self._state.kept.room.of(self._disks.key, host)
        return max(own, room - self._state.kept.room.total.get(host, 0) + own)

    def holds(self, sizes: Counter[str]) -> bool:
        return all(mib <= self.on(host) for host, mib in sizes.items())

    def admits(self, placement: Placement) -> bool:
        return self.holds(self._disks.sizes_at(places_in(placement, self._names.names)))

    def place(self, demand: Demand, load: Load, choose: Callable[[Load], Placement]) -> Placement:
        """What `choose` gives, or else hosts that do have room for the disks."""
        if self.admits(placement := choose(load)):
            return placement
        left_out = self._full_hosts()
        if self.admits(placement := choose(load.without(left_out))):
            return placement
        if spread := self._spread(demand, load):
            return spread
        for _ in range(MOST_TRIES):
            for host, mib in self._disks.sizes_at(places_in(placement, self._names.names)).items():
                if mib > self.on(host):
                    left_out |= self._names.find(host)
            if self.admits(placement := choose(load.without(left_out))):
                return placement
        return ()

    def _full_hosts(self) -> HostSet:
        """Of those that have any kept disks, the ones with no room for one more of these."""
        least = min(group.size_mib for group in self._disks.groups)
        hosts = self._state.kept.room.total
        self._state.effort.spend(len(hosts))
        return sum(self._names.find(host) for host in hosts if self.on(host) < least)

    def _spread(self, demand: Demand, load: Load) -> Placement:
        """First fit, for VMs whose disks the hosts that suit them best have no room for."""
        first_load, load, shares, taken = load, load.without(), list[Share](), Counter[str]()
        names = self._names.names
        for number in sorted(range(len(demand.groups)), key=lambda each: -self._disks.groups[each].size_mib):
            left, size = demand.groups[number].vms, self._disks.groups[number].size_mib
            room = None if demand.whole_hosts else load.room_of(demand, number)
            idle = load.site.hosts & ~load.busy()
            first = len(shares)
            for host in hostset.positions(idle) if room is None else room.nonzero()[0].tolist():
                self._state.effort.spend(1)
                disks = (self.on(names[host]) - taken[names[host]]) // size
                if (vms := min(left, disks, 1 if room is None else int(room[host]))) > 0:
                    shares.append(Share(number, 1 << host, vms))
                    taken[names[host]] += vms * size
                    if not (left := left - vms):
                        break
            if left or demand.readings:
                return ()
            load.add(demand, tuple(shares[first:]))
        placement = tuple(sorted(moved((), (), tuple(shares))))
        return (
            placement
            if self._state.site.keeps_rules(demand, placement) and first_load.admits(demand, placement)
            else ()
        )
