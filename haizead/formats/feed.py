"""A user's bookings as iCalendar, for a calendar program to subscribe to."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from haizead.model.lease import Lease
from haizead.model.risk import is_at_risk

REFRESH = timedelta(minutes=15)


class FeedEntry(NamedTuple):
    """What another thread needs of a lease."""

    uid: str
    summary: str
    description: str
    status: str
    sequence: int
    start: int
    end: int
    changed: int

    @classmethod
    def of(cls, lease: Lease) -> "FeedEntry":
        """With the times that were booked. Each change of those, or of its status, raises the sequence."""
        request, is_off = lease.request, lease.state in ("cancelled", "failed")
        start = request.start if request.start is not None else lease.runs[0].start if lease.runs else lease.submitted
        warning = " It is at risk; see 'haizea show'." * is_at_risk(lease)
        return cls(
            f"lease-{lease.id}-{_moment(lease.submitted):%Y%m%d%H%M%S}@haizea",  # as 'haizea calendar --ical' has it
            request.name or f"Lease {lease.id}",
            f"Lease {lease.id} of project {request.project}.{warning}",
            "CANCELLED" if is_off else "CONFIRMED",
            max(0, len(lease.changes) - 1) + (lease.state == "failed"),
            start,
            start + request.duration,
            max([lease.history[-1][0], *(change.time for change in lease.changes[-1:])]),
        )


def as_icalendar(entries: Iterable[FeedEntry]) -> bytes:
    from icalendar import Calendar, Event

    calendar: Any = Calendar(prodid="-//Haizea//Leases//EN", version="2.0")
    calendar.add("x-wr-calname", "Haizea")
    calendar.add("refresh-interval", REFRESH, parameters={"VALUE": "DURATION"})
    for entry in entries:
        event: Any = Event()
        for name in ("uid", "summary", "description", "status", "sequence"):
            event.add(name, getattr(entry, name))
        for name, time in ("dtstart", entry.start), ("dtend", entry.end), ("dtstamp", entry.changed):
            event.add(name, _moment(time))
        calendar.add_component(event)
    return bytes(calendar.to_ical())


def _moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
