"""Notes on a lease what holds it up, from the second that it does."""

from haizead.model.booking import FOREVER
from haizead.model.lease import Hindrance, Lease, Run
from haizead.model.states import FINAL
from haizead.scheduler.planning.agenda import STARTS
from haizead.scheduler.planning.deadlines import latest_start
from haizead.scheduler.planning.occupancy import Occupancy
from haizead.scheduler.planning.plan import Plan

_AFTER_STARTS = STARTS + 1


class Lateness:
    """A host may never answer, so a promise has an alarm: in the agenda, under the negative of its id."""

    def __init__(self, plan: Plan, occupancy: Occupancy, held_up: dict[int, Lease]) -> None:
        self._plan = plan
        self._occupancy = occupancy
        self._held_up = held_up

    def review(self, lease: Lease) -> None:
        """It matters for a best-effort lease only while that is held up."""
        plan, run = self._plan, None if lease.state in FINAL else lease.run
        late_from = _late_from(lease, run) if run else FOREVER
        hindrance = self._hindrance(lease, run, plan.now >= late_from) if run else None
        plan.agenda.set(-lease.id, late_from if late_from > plan.now else FOREVER, _AFTER_STARTS)
        if hindrance != lease.hindrance:
            plan.touch(lease)
            lease.hindrance = hindrance

    def may_clear_at_once(self) -> bool:
        """Whether hosts given up in this very second may yet be empty within it."""
        return any(since == self._plan.now and not run.failures for run, since in self._occupancy.overdue.items())

    def _hindrance(self, lease: Lease, run: Run, is_late: bool) -> Hindrance | None:
        if run.phase != "planned":
            return None if not is_late else "slow start" if run.phase == "starting" else "slow stop"
        if run.booking not in self._plan.table:
            return "no room" if lease.hindrance == "no room" else None  # the healer decides
        if lease.id in self._held_up:
            is_waiting = self._plan.now > run.booking.start or not self.may_clear_at_once()
            return "occupied hosts" if is_waiting else None
        return "slow copy" if is_late else None


def _late_from(lease: Lease, run: Run) -> int:
    """The first second at which a promise is broken if the run has got no further."""
    if lease.request.kind == "best-effort" or run.phase == "running":
        return FOREVER
    deadline = lease.request.deadline
    if run.phase in ("planned", "starting"):
        spare = 0 if deadline is None else max(0, deadline - (lease.later_runs or (run,))[-1].end)
        return run.start + spare + 1
    if run.ending == "finish" and not run.lost:
        return FOREVER
    return (run.start if deadline is None else latest_start(lease)) + 1
