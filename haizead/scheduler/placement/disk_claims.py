"""Which lease may have a set of disks when, where they are, and what has to move for a run."""

from itertools import product

from haizead.model import hostset
from haizead.model.booking import FOREVER, Placement, hosts_of
from haizead.model.disks import NOWHERE, DiskCargo, DiskSet
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.lease import Hindrance, Lease
from haizead.model.states import FINAL
from haizead.model.vm_places import rearranged
from haizead.scheduler.state.scheduler_state import SchedulerState

Period = tuple[int, int]


def whole_cargo(state: SchedulerState, lease: Lease) -> DiskCargo:
    """If every disk has to move, and has grown to its full size."""
    image = lease.request.image
    return DiskCargo(lease.id, image.size_mib if image else 0, state.kept.booted_by(lease).size_mib)


def to_move(
    state: SchedulerState, lease: Lease, placement: Placement, for_blanks: bool = True
) -> tuple[HostSet, DiskCargo]:
    """The hosts that lack something while the disks are where they are now, and how much that is."""
    disks, cargo, names = state.kept.booted_by(lease), whole_cargo(state, lease), state.site.names
    lacking = ~state.cache.holders(lease.request.image) if lease.request.image and for_blanks else NO_HOSTS
    if not disks.places:
        return hosts_of(placement) & lacking, cargo._replace(disks_mib=0)
    moves = list(zip(disks.places, rearranged(disks.places, placement, names.names), strict=True))
    sizes = disks.sizes_at(new for old, new in moves if old not in (new, NOWHERE))
    with_blanks = sum({names.find(host) for old, (_, host) in moves if old == NOWHERE})
    return sum(map(names.find, sizes)) | with_blanks & lacking, cargo._replace(disks_mib=sizes.total())


def hosts_with(state: SchedulerState, disks: DiskSet) -> HostSet:
    return sum(map(state.site.names.find, disks.hosts))


def likely_hosts(state: SchedulerState, lease: Lease, time: int) -> HostSet:
    """Where the lease's disks, or else its image, will be by then."""
    before = [other.last_run.booking for other in _earlier(state, lease, time) if other.run]
    if before:
        return hosts_of(max(before, key=lambda booking: booking.end).placement)
    image = lease.request.image
    return hosts_with(state, state.kept.booted_by(lease)) or (state.cache.holders(image) if image else NO_HOSTS)


def free_from(state: SchedulerState, lease: Lease, time: int) -> tuple[int, bool]:
    """When the leases before that time are through with the disks, and whether they lie now where they will then."""
    earlier, relocated_by = _earlier(state, lease, time), state.kept.of(lease).relocated_by
    ends = (_period(state, other)[1] for other in earlier)
    is_known = relocated_by is None and all(other.state in FINAL for other in earlier)
    return max(state.now, relocated_by or 0, *ends), is_known


def rival(state: SchedulerState, lease: Lease, *periods: Period) -> Lease | None:
    """An unfinished lease that could use the disks within any of the periods. They take turns, so it is a neighbour."""
    key = state.kept.of(lease).key
    for (start, end), later in product(periods, (False, True)):
        if other := state.kept.neighbour(key, start + state.settings.boot_time, later, but=lease.id):
            its_start, its_end = _period(state, other)
            if start < its_end and its_start < end:
                return other
    return None


def first_claim(state: SchedulerState, disks: DiskSet) -> int:
    first = state.kept.neighbour(disks.key, -FOREVER, later=True)
    return _period(state, first)[0] if first else FOREVER


def obstacle(state: SchedulerState, lease: Lease) -> Hindrance | None:
    """What keeps the lease from its disks right now."""
    disks, site = state.kept.booted_by(lease), state.site
    in_reach = site.hosts & ~state.health.unreachable
    if not all(site.names.find(host) & in_reach for host in disks.hosts):
        return "unreachable disks"
    return "occupied disks" if disks.holder not in (None, lease.id) or disks.relocated_by is not None else None


def asked_period(state: SchedulerState, lease: Lease) -> Period:
    request, shutdown = lease.request, state.overheads.shutdown(lease.demand)
    start = state.now if request.start is None else request.start - state.settings.boot_time
    if request.kind == "immediate" and lease.run:
        start = lease.run.booking.start
    if request.kind == "best-effort":
        return start, FOREVER
    return start, shutdown + (request.deadline or start + state.settings.boot_time + lease.work)


def _period(state: SchedulerState, lease: Lease) -> Period:
    """From when its disks must set out. One that has no time booked to move them all counts on where they lie."""
    run, (start, end) = lease.run, asked_period(state, lease)
    if not run:
        return state.now, end
    if lease.state in FINAL or not lease.can_wait:
        start, end = run.booking.start, run.booking.end
    end = max(end, lease.last_run.booking.end)
    if state.settings.staging == "none":
        return start, end
    step, hosts = run.next_step, hostset.size(hosts_of(run.booking.placement))
    length = state.overheads.transfer_seconds(whole_cargo(state, lease), hosts)
    if step and step.kind == "transfer" and step.end - step.start >= length:
        return min(step.start, start - length), end
    return min(start, state.now), end


def _earlier(state: SchedulerState, lease: Lease, time: int) -> list[Lease]:
    """The last lease before that time, and one that is over and has yet to let go of them."""
    disks = state.kept.of(lease)
    last = state.kept.neighbour(disks.key, min(FOREVER, time + state.settings.boot_time), later=False, but=lease.id)
    holder = state.leases.get(disks.holder) if disks.holder and disks.holder != lease.id else None
    return [each for each in (last, holder) if each and (each is last or each.state in FINAL)]
