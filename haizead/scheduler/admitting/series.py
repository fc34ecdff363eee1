"""Books the occurrences of a recurring reservation: all of them, or none."""

from haizead.model.booking import Placement
from haizead.model.lease import Lease
from haizead.scheduler.admitting.admission import Admission, as_previewed
from haizead.scheduler.planning.plan import Plan


def admit_series(plan: Plan, admission: Admission, leases: list[Lease], for_real: bool) -> list[Lease]:
    """Returns them booked, or only the one that did not fit: rejected, and with the first one's id."""
    first, decided = leases[0], []
    preferred: Placement = ()
    with plan.journal.trial() as trial:
        for number, lease in enumerate(leases, 1):
            lease.series = first.id
            decided.append((lease, admission.decide(lease, for_real=True, preferred=preferred)))
            if lease.state == "rejected":
                lease.id, lease.series, lease.original = first.id, None, first.request
                lease.request = first.request._replace(start=lease.request.start)
                lease.reason = f"Occurrence {number} of {len(leases)} does not fit, so none is booked. {lease.reason}"
                leases, decided = [lease], decided[-1:]
                break
            if lease.run and len(lease.demand.groups) > 1:  # packing them again would take most of the time
                preferred = lease.run.booking.placement
        else:
            if for_real:
                trial.keep()
            else:
                leases = [as_previewed(lease, plan.now) for lease in leases]
    if for_real:
        admission.enter(decided)
    return leases
