"""Moves the live leases on to a changed site, unless that would harm any of them."""

from haizead.formats.errors import InputError
from haizead.manager import Manager
from haizead.model.lease import Lease
from haizead.model.settings import Settings
from haizead.model.site import Site
from haizead.model.states import FINAL
from haizead.store.records import Codec

LEASES_NAMED = 10


def manager_on(site: Site, settings: Settings, old: Manager) -> Manager:
    """The two sites have their host names in common. `old` is left as it is."""
    before, after = Codec(old.site), Codec(site)
    copies = {lease.id: after.decode(before.encode(lease)) for lease in old.leases.values()}
    manager = Manager.restore(site, settings, old.memory, copies.values())
    for state, hosts in old.health().items():
        if hosts & site.hosts:
            manager.set_health(hosts & site.hosts, state)
    harms = [
        f"lease {lease.id} would be stranded: {harm}"
        for lease in old.leases.values()
        if lease.state not in FINAL and (harm := _harm(lease, copies[lease.id], old, manager))
    ]
    if harms:
        more = [f"and {len(harms) - LEASES_NAMED} more"] * (len(harms) > LEASES_NAMED)
        raise InputError("\n".join(harms[:LEASES_NAMED] + more))
    return manager


def _harm(was: Lease, now: Lease, old: Manager, new: Manager) -> str:
    project = was.request.project
    if old.site.projects.allows(project) and not new.site.projects.allows(project):
        return f"Its project {project} is gone."
    is_at_risk = new.is_at_risk(now) and not old.is_at_risk(was)
    loses_work = sum(run.lost for run in now.runs) > sum(run.lost for run in was.runs)
    if now.state in FINAL or is_at_risk or loses_work or now.late_by > was.late_by:
        return now.reason
    return "It would miss its deadline." if _overrun(now) > max(0, _overrun(was)) else ""


def _overrun(lease: Lease) -> int:
    runs, deadline = lease.later_runs or lease.runs, lease.request.deadline
    return runs[-1].end - deadline if runs and deadline is not None else 0
