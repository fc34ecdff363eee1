"""The plan as it would be if best-effort leases ran for as long as they are predicted to."""

from haizead.model.booking import Booking
from haizead.model.lease import Lease
from haizead.model.run import Run
from haizead.scheduler.state.scheduler_state import SchedulerState


def predicted_end(state: SchedulerState, lease: Lease, run: Run) -> int:
    """Of the run's booking. A prediction that has proved short counts no more."""
    work_end = run.work_start + lease.work_expected
    if not state.now < work_end < run.end or run.phase not in ("planned", "starting", "running"):
        return run.booking.end
    end = work_end + state.overheads.shutdown(lease.demand)
    return end if end < run.booking.end else run.booking.end


def early_ends(state: SchedulerState) -> dict[Booking, int]:
    """The bookings that are predicted to end before their time, with when."""
    found: dict[Booking, int] = {}
    if "prediction" not in state.policies.roles:
        return found
    leases = state.leases.by_id
    for booking in (*state.table.begun, *state.table.upcoming):
        lease = leases.get(booking.lease_id)
        if lease and lease.predicted and (run := lease.run) and run.booking is booking:
            end = predicted_end(state, lease, run)
            if end < booking.end:
                found[booking] = end
    return found
