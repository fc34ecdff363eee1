"""A user's bookings as iCalendar, for a calendar program to subscribe to."""

from datetime import UTC, datetime, timedelta

from haizea.common.ical import CalendarEvent, lease_uid
from haizead.model.lease import Lease
from haizead.model.risk import is_at_risk

REFRESH = timedelta(minutes=15)


def event_of(lease: Lease) -> CalendarEvent:
    """With the times that were booked. Each change of those, or of its status, raises the sequence."""
    request = lease.request
    if (start := request.start) is None:
        start = lease.runs[0].start if lease.runs else lease.submitted
    description = f"Lease {lease.id} of project {request.project}."
    if is_at_risk(lease):
        description += " It is at risk; see 'haizea show'."
    sequence = max(0, len(lease.notes.changes) - 1)
    if lease.state == "failed":
        sequence += 1
    changed = max([lease.history[-1][0], *(change.time for change in lease.notes.changes[-1:])])
    return CalendarEvent(
        uid=lease_uid(lease.id, _moment(lease.submitted)),
        summary=request.name or f"Lease {lease.id}",
        dtstart=_moment(start),
        dtend=_moment(start + request.duration),
        dtstamp=_moment(changed),
        description=description,
        status="CANCELLED" if lease.state in ("cancelled", "failed") else "CONFIRMED",
        sequence=sequence,
    )


def _moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
