"""Moves the live leases on to a changed site, unless that would harm any of them."""

from typing import NamedTuple

from haizead.formats.errors import InputError
from haizead.manager import Manager
from haizead.model.lease import Lease
from haizead.model.site import Site
from haizead.model.states import FINAL
from haizead.service.copying import Snapshot

LEASES_NAMED = 10


class _Standing(NamedTuple):
    """What a change of site may not make worse."""

    lost_runs: int
    late_by: int
    overrun: int


def manager_on(site: Site, old: Snapshot) -> tuple[Manager, None]:
    """The two sites have their host names in common."""
    new = old._replace(site=site)
    leases = new.leases()
    before = [(lease, _standing(lease)) for lease in leases if lease.state not in FINAL]
    manager = new.manager(leases)

    def harm_to(lease: Lease, was: _Standing) -> str:
        project, now = lease.request.project, _standing(lease)
        if old.site.projects.allows(project) and not site.projects.allows(project):
            return f"Its project {project} is gone."
        is_at_risk = manager.is_at_risk(lease) and lease.id not in old.at_risk
        if lease.state in FINAL or is_at_risk or now.lost_runs > was.lost_runs or now.late_by > was.late_by:
            return lease.reason
        return "It would miss its deadline." if now.overrun > was.overrun else ""

    harms = [f"lease {lease.id} would be stranded: {harm}" for lease, was in before if (harm := harm_to(lease, was))]
    if harms:
        more = [f"and {len(harms) - LEASES_NAMED} more"] * (len(harms) > LEASES_NAMED)
        raise InputError("\n".join(harms[:LEASES_NAMED] + more))
    return manager, None


def _standing(lease: Lease) -> _Standing:
    runs, deadline = lease.later_runs or lease.runs, lease.request.deadline
    overrun = max(0, runs[-1].end - deadline) if runs and deadline is not None else 0
    return _Standing(sum(run.lost for run in lease.runs), lease.late_by, overrun)
