"""The plan as it would be if best-effort leases ran for as long as they are predicted to."""

from collections.abc import Collection
from dataclasses import replace

from haizead.model.booking import Booking
from haizead.model.lease import Lease
from haizead.model.run import Run
from haizead.scheduler.state.scheduler_state import SchedulerState
from haizead.slots.table import SlotTable


def predicted_end(state: SchedulerState, lease: Lease, run: Run) -> int:
    """Of the run's booking. A prediction that has proved short counts no more."""
    work_end = run.work_start + lease.work_expected
    if run.phase not in ("planned", "starting", "running") or not state.now < work_end < run.end:
        return run.booking.end
    return min(run.booking.end, work_end + state.overheads.shutdown(lease.demand))


def early_ends(state: SchedulerState) -> dict[Booking, int]:
    """The bookings that are predicted to end before their time, with when."""
    table, found = state.table, {}
    for booking in (*table.begun, *table.upcoming) if "prediction" in state.policies.roles else ():
        lease = state.leases.get(booking.lease_id)
        is_its_run = lease and lease.predicted and lease.run and lease.run.booking is booking
        if is_its_run and lease and lease.run and (end := predicted_end(state, lease, lease.run)) < booking.end:
            found[booking] = end
    return dict(sorted(found.items(), key=lambda item: item[0].lease_id))


def predicted_table(state: SchedulerState, ends: dict[Booking, int], without: Collection[Booking] = ()) -> SlotTable:
    """A copy to plan the queue on. The real table keeps every lease's full time, so no promise rests on a guess."""
    table = state.table.scratch_copy(without=(*ends, *without))
    for booking, end in ends.items():
        table.add(replace(booking, end=end, pinned=True))
    return table
