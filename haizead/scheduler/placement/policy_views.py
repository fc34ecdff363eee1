"""The site and its projects, as policies see them."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from itertools import chain

from haizead import plugins
from haizead.model import hostset
from haizead.model.lease import Lease
from haizead.model.resources import in_user_units
from haizead.scheduler.state.scheduler_state import SchedulerState


def site_for_policies(state: SchedulerState, waiting: list[Lease]) -> plugins.Site:
    capacity = in_user_units(tuple(state.site.totals.items()))
    projects, free = partial(_projects, state, waiting), partial(free_now, state)
    return plugins.Site(now=state.now, capacity=capacity, projects=projects, free=free)


def free_now(state: SchedulerState) -> list[plugins.Room]:
    site, load = state.site, state.table.load(state.now, state.now + 1)
    names, busy, rooms = sorted(site.totals), load.busy(), []
    for kind in site.classes:
        if idle := hostset.size(kind.hosts & ~busy):
            rooms.append(plugins.Room(hosts=idle, free=in_user_units(site.packing.unpack(kind.capacity))))
        frees = load.free_on(shared) if (shared := kind.hosts & busy & ~load.full) else Counter()
        for free in sorted(frees, key=lambda free: free[::-1], reverse=True):
            rooms.append(plugins.Room(hosts=frees[free], free=in_user_units(tuple(zip(names, free, strict=True)))))
    return rooms


def _projects(state: SchedulerState, waiting: list[Lease]) -> Mapping[str, plugins.Project]:
    """The runs of `waiting` leases are left out, as the policy counts those leases when it gives them their turn."""
    site, past, now = state.site, state.past_use, state.now
    use = {name: past.of(name, now) for name in past.accounts}
    held: Counter[str] = Counter()
    uncounted = {lease.id for lease in waiting}
    for booking in state.table.overlapping(now, now + past.half_life):
        if (lease := state.leases.get(booking.lease_id)) and not lease.waiting:
            name, is_counted = lease.request.project, lease.id not in uncounted
            seconds = past.seconds(booking.start, booking.end if is_counted else min(now, booking.end), now)
            use[name] = use.get(name, 0) + site.dominant_share(booking.demand.total) * max(0, seconds)
            if is_counted and (booking.start <= now or not lease.traits.is_promise):
                held[name] += booking.demand.total - booking.demand.quota
    names = dict.fromkeys([*use, *(lease.request.project for lease in waiting)])
    projects = {}
    for name, weight, parent, *_ in chain.from_iterable(map(site.projects.lineage, names)):
        amounts = in_user_units(site.packing.unpack(held[name]))
        projects[name] = plugins.Project(weight=weight, parent=parent, held=amounts, use=use.get(name, 0))
    return projects
