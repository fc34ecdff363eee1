"""What a lease has had of the site, for accounts that outlive its record."""

from typing import NamedTuple

from haizead.accounting.tries import Try, period_of, tries_of
from haizead.model import hostset
from haizead.model.lease import Lease
from haizead.model.resources import totals_of
from haizead.model.run import Run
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


class Stay(NamedTuple):
    start: int
    end: int
    vms: int
    is_lost: bool = False

    @property
    def vm_seconds(self) -> int:
        return self.vms * (self.end - self.start)


def uses_of(lease: Lease, site: Site, now: int) -> list[Use]:
    if not (stays := stays_of(lease, now)):
        return []
    held, share = totals_of(lease.request.groups), site.dominant_share(lease.demand.total)
    project, present_vms, uses = lease.request.project, lease.demand.vms, []
    for start, end, vms, is_lost in stays:
        cpu, memory = (held[name] * vms // present_vms for name in ("cpu", "memory"))
        use = Use(
            lease=lease.id,
            project=project,
            start=start,
            end=end,
            vms=vms,
            cpu=cpu,
            memory=memory,
            share=share * (vms / present_vms),
            charge=0,
            user=lease.request.user,
            is_lost=is_lost,
        )
        uses.append(use)
    if lease.bill.charge:
        uses[-1] = uses[-1]._replace(charge=lease.bill.charge)
    return uses


def stays_of(lease: Lease, now: int, rest: Stay | None = None) -> list[Stay]:
    """In order. With the `rest` of its work, they are as they will be once that is done.

    Work that other projects threw away counts only for as far as it got beyond the work that is kept.
    """
    if not rest and len(lease.runs) == 1 and not (run := lease.runs[0]).lost:
        return [] if run.started is None else _with_overrun_lost(lease.work, [_stay_of(run, now, lease.was_let_down)])
    is_let_down, tries = lease.was_let_down and not rest, tries_of(lease)
    stays: list[Stay] = []
    kept = [rest] if rest else []
    if tries and tries[-1].fate == "kept":
        runs = [run for run in tries.pop().runs if not rest or run.ended is not None]
        kept = _with_overrun_lost(lease.work, [_stay_of(run, now, is_let_down) for run in runs]) + kept
    preempted = [each for each in tries if each.fate == "other project" and not is_let_down]
    furthest = max(preempted, key=lambda each: _vm_seconds(each, now), default=None)
    for each in tries:
        if each is furthest:
            stays += _beyond(sum(stay.vm_seconds for stay in kept), [_stay_of(run, now) for run in each.runs])
        elif each.fate == "own project":
            stays += _with_overrun_lost(each.seconds(now), [_stay_of(run, now) for run in each.runs])
        else:
            stays += [_stay_of(run, now, is_lost=True) for run in each.runs]
    return stays + kept


def _stay_of(run: Run, now: int, is_lost: bool = False) -> Stay:
    """The lease may have been resized since, while it was back in the queue."""
    vms = sum(each.vms * hostset.size(each.hosts) for each in run.booking.placement)
    return Stay(*period_of(run, now), vms, is_lost)


def _with_overrun_lost(seconds_due: int, one_try: list[Stay]) -> list[Stay]:
    """Time beyond what was due is the site's doing, as when the daemon was down at the try's end."""
    parts, seconds_left = [], seconds_due
    for stay in one_try:
        due = stay.start + max(0, seconds_left)
        seconds_left -= stay.end - stay.start
        if stay.end <= due:
            parts.append(stay)
            continue
        if due > stay.start:
            parts.append(stay._replace(end=due))
        parts.append(stay._replace(start=due, is_lost=True))
    return parts


def _vm_seconds(one_try: Try, now: int) -> int:
    return sum(_stay_of(run, now).vm_seconds for run in one_try.runs)


def _beyond(done_again: int, stays: list[Stay]) -> list[Stay]:
    """The same time, of which the first so many VM-seconds are lost."""
    parts = []
    for stay in stays:
        middle = min(stay.end, stay.start + done_again // max(1, stay.vms))
        done_again -= stay.vms * (middle - stay.start)
        if middle > stay.start:
            parts.append(stay._replace(end=middle, is_lost=True))
        if middle < stay.end or middle == stay.start:
            parts.append(stay._replace(start=middle))
    return parts


def within(use: Use, start: int, end: int) -> Totals:
    seconds = max(0, min(end, use.end) - max(start, use.start))
    charge = use.charge if start < use.end <= end else 0
    cpu = use.cpu * seconds
    return Totals(
        vms=use.vms * seconds,
        cpu=cpu,
        memory=use.memory * seconds,
        share=use.share * seconds,
        charges=charge,
        lost_cpu=cpu if use.is_lost else 0,
    )
