"""Moves the live leases on to a changed site, unless that would harm any of them."""

from collections.abc import Iterable, Iterator
from operator import gt
from typing import NamedTuple

from haizead.accounting.budgets import spent_in
from haizead.accounting.claims import Spending
from haizead.accounting.usage import Totals, within
from haizead.formats.errors import InputError
from haizead.manager import Manager
from haizead.model import hostset
from haizead.model.disks import DiskSet
from haizead.model.hostset import HostSet
from haizead.model.lease import Lease
from haizead.model.risk import full_reason, is_at_risk, overrun
from haizead.model.site import Site
from haizead.model.states import FINAL
from haizead.runtime.snapshot import Snapshot
from haizead.scheduler.placement.impossible import why_it_cannot_fit
from haizead.store.database import Database

LEASES_NAMED = 10


class _Guarantees(NamedTuple):
    """What a change of site may not make worse."""

    has_no_room: bool
    is_at_risk: bool
    lost_runs: int
    late_by: int
    overrun: int

    @classmethod
    def of(cls, lease: Lease) -> "_Guarantees":
        lost_runs = sum(run.lost for run in lease.runs)
        return cls(lease.hindrance == "no room", is_at_risk(lease), lost_runs, lease.late_by, overrun(lease))


def manager_on(site: Site, database: Database, old: Snapshot) -> Manager:
    """The two sites have their host names in common."""
    new = old._replace(site=site, memory=old.memory._replace(spent=_spent(site, database, old)))
    leases = new.leases()
    before = [(lease, _Guarantees.of(lease)) for lease in leases if lease.state not in FINAL]
    manager = new.manager(leases)

    def harm_to(lease: Lease, was: _Guarantees) -> str:
        project = lease.request.project
        if old.site.projects.allows(project) and not site.projects.allows(project):
            return f"Its project {project} is gone."
        may_need_hosts = lease.traits.can_wait and lease.demand.rules
        unmet = why_it_cannot_fit(site, lease.demand) if may_need_hosts else ""
        if unmet and not why_it_cannot_fit(old.site, old.site.demand_of(lease.request)):
            return unmet
        now = _Guarantees.of(lease)
        if now.overrun > was.overrun:
            return "It would miss its deadline."
        return full_reason(lease) if lease.state in FINAL or any(map(gt, now, was)) else ""

    harms = [f"lease {lease.id} would be stranded: {harm}" for lease, was in before if (harm := harm_to(lease, was))]
    if gone := old.site.hosts & ~site.hosts:
        harms += _harms_to_disks(site, old.memory.kept_disks.values(), gone)
    if len(harms) > LEASES_NAMED:
        harms[LEASES_NAMED:] = [f"and {len(harms) - LEASES_NAMED} more"]
    if harms:
        raise InputError("\n".join(harms))
    return manager


def _harms_to_disks(site: Site, sets: Iterable[DiskSet], gone: HostSet) -> Iterator[str]:
    for disks in sorted(sets, key=lambda each: each.key):
        if hosts := hostset.union(map(site.names.find, disks.hosts)) & gone:
            advice = "drain that first, or remove them"
            yield f"the disks {disks.name} of {disks.project} lie on {site.names.format(hosts)}; {advice}"


def _spent(site: Site, database: Database, snapshot: Snapshot) -> dict[str, Spending]:
    """Of the budgets as they are now, by the leases that had settled when the snapshot was taken."""
    in_memory = {*snapshot.records, *(use.lease for use in snapshot.unsaved_uses)}

    def usage(start: int, end: int) -> list[tuple[str, Totals]]:
        unsaved = [(use.project, within(use, start, end)) for use in snapshot.unsaved_uses]
        return database.usage_by_project(start, end, in_memory) + unsaved

    return spent_in(database.for_accounts(site.projects), usage)
