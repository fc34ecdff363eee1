"""Books the occurrences of a recurring reservation: all of them, or none."""

from dataclasses import replace

from haizead.model.booking import Placement
from haizead.model.lease import Lease
from haizead.scheduler.admission.admission import Admission, as_previewed
from haizead.scheduler.state.scheduler_state import SchedulerState


class SlowSeriesError(Exception):
    """It would take more than its steps to book. Nothing has changed."""


def admit_series(
    state: SchedulerState, admission: Admission, leases: list[Lease], for_real: bool, most_steps: int
) -> list[Lease]:
    """Returns them booked, or only the one that did not fit: rejected, and with the first one's id."""
    first, decided, misfit = leases[0], [], None
    preferred: Placement = ()
    last_step = state.effort.spent + most_steps
    with state.journal.trial() as trial:
        for number, lease in enumerate(leases, 1):
            if state.effort.spent > last_step:
                raise SlowSeriesError
            decided.append((lease, quote := admission.decide(lease, preferred)))
            if lease.state == "rejected":
                reason = f"Occurrence {number} of {len(leases)} does not fit, so none is booked. {lease.reason}"
                request = first.request._replace(start=lease.request.start)
                misfit = lease if number > 1 else None
                lease = replace(lease, id=first.id, series=None, request=request, original=first.request, reason=reason)
                leases, decided = [lease], [(lease, quote)]
                break
            if lease.run and len(lease.demand.groups) > 1:  # packing them again would take most of the time
                preferred = lease.run.booking.placement
        else:
            if not trial.keep_if(for_real):
                leases = [as_previewed(lease, state.now) for lease in leases]
    if misfit and (offer := leases[0].earliest_start) is not None:
        # It was found beside the earlier occurrences, which may have moved other bookings out of its way.
        leases = [replace(leases[0], earliest_start=admission.earliest_start(misfit, offer))]
        decided = [(leases[0], decided[0][1])]
    if for_real:
        admission.enter(decided)
    return leases
