"""What a lease has had of the site, for accounts that outlive its record."""

from typing import NamedTuple

from haizead.model import hostset
from haizead.model.charges import runs_that_count
from haizead.model.lease import Lease
from haizead.model.resources import totals_of
from haizead.model.site import Site


class Use(NamedTuple):
    """One period of work. The charge for a lease falls at the end of its last."""

    lease: int
    project: str
    start: int
    end: int
    vms: int
    cpu: int
    memory: int
    share: float  # the largest of any of the site's resources
    charge: float
    user: str = ""
    is_lost: bool = False  # so it does not count against a budget


class Totals(NamedTuple):
    """Amounts times seconds, and money."""

    vms: float = 0
    cpu: float = 0
    memory: float = 0
    share: float = 0
    charges: float = 0
    lost_cpu: float = 0  # a part of `cpu`

    def plus(self, other: "Totals") -> "Totals":
        return Totals(*map(sum, zip(self, other, strict=True)))


def uses_of(lease: Lease, site: Site, now: int) -> list[Use]:
    if all(run.started is None for run in lease.runs):
        return []
    held, share = totals_of(lease.request.groups), site.dominant_share(lease.demand.total)
    project, present_vms, uses = lease.request.project, lease.demand.vms, []
    counted = () if lease.was_let_down else runs_that_count(lease, now)
    for run in lease.runs:
        if run.started is not None:
            # It may have been resized since, while it was back in the queue.
            vms = sum(each.vms * hostset.size(each.hosts) for each in run.booking.placement)
            cpu, memory = (held[name] * vms // present_vms for name in ("cpu", "memory"))
            period = run.started, now if run.ended is None else run.ended
            whose = lease.request.user, run not in counted
            uses.append(Use(lease.id, project, *period, vms, cpu, memory, share * (vms / present_vms), 0, *whose))
    if lease.charge:
        uses[-1] = uses[-1]._replace(charge=lease.charge)
    return uses


def within(use: Use, start: int, end: int) -> Totals:
    seconds = max(0, min(end, use.end) - max(start, use.start))
    charge = use.charge if start < use.end <= end else 0
    cpu = use.cpu * seconds
    return Totals(use.vms * seconds, cpu, use.memory * seconds, use.share * seconds, charge, cpu * use.is_lost)
