"""Keeps a lease off the hosts that have just failed it."""

from functools import partial

from haizead.model.booking import FOREVER, Placement, hosts_of
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.lease import Lease
from haizead.model.site import Demand
from haizead.scheduler.packing.choosing import choose_hosts
from haizead.scheduler.placement.impossible import why_it_cannot_fit
from haizead.scheduler.placement.keep_space import KeepSpace, is_limited
from haizead.scheduler.state.scheduler_state import SchedulerState
from haizead.slots.load import Load


def shunned_hosts(state: SchedulerState, lease: Lease) -> HostSet:
    """None, if it would wait for ever without them."""
    return lease.setback.hosts if lease.setback and fits_without(state, lease, lease.setback.hosts) else NO_HOSTS


def cannot_move(state: SchedulerState, demand: Demand) -> bool:
    """Labels may have changed so that no hosts meet its rules."""
    return state.settings.migration == "none" or bool(demand.rules and why_it_cannot_fit(state.site, demand))


def may_resume_on(state: SchedulerState, lease: Lease, saved: Placement) -> bool:
    """Where its VMs lie. Half a migration can leave them against its rules."""
    is_allowed = cannot_move(state, lease.demand) or state.site.keeps_rules(lease.demand, saved)
    return is_allowed and not hosts_of(saved) & shunned_hosts(state, lease)


def fits_without(state: SchedulerState, lease: Lease, hosts: HostSet) -> bool:
    """On the other hosts that stay in use, if they ran nothing."""
    return fits_when_idle(state, lease, hosts | state.table.closed(FOREVER - 1, FOREVER))


def fits_when_idle(state: SchedulerState, lease: Lease, closed: HostSet = NO_HOSTS) -> bool:
    """With its disks, beside those that are kept already."""
    if lease.demand.impossible:
        return False
    load = Load(state.site, closed)
    if not lease.request.disks or not is_limited(state):
        return bool(choose_hosts(lease.demand, load))
    return bool(KeepSpace(state, state.kept.of(lease)).place(lease.demand, load, partial(choose_hosts, lease.demand)))
