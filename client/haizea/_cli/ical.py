"""A site's calendar as iCalendar."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from haizea._cli.output import show_hosts, show_vms
from haizea.common import ical
from haizea.common.replies import Lease, Window


def as_icalendar(plan: dict[str, Any], windows: list[Window]) -> bytes:
    now = _moment(plan["now"])
    leases = [_lease_event(lease, now) for lease in plan["leases"] if "project" in lease and "start" in lease]
    return ical.as_icalendar([*leases, *_outage_events(plan, windows, now)])


def _lease_event(lease: Lease, now: datetime) -> ical.CalendarEvent:
    runs = [step for step in lease["reservations"] if step["type"] == "vm"]
    description = f"Lease {lease['id']}, {lease['kind']}: {show_vms(lease)}"
    if "preempted_by" in runs[-1]:
        description += ". It is then preempted, and goes on when there is room."
    return ical.CalendarEvent(
        uid=ical.lease_uid(lease["id"], _moment(lease["submitted"])),
        summary=lease["name"] or f"Lease {lease['id']}",
        dtstart=_moment(lease["start"]),
        dtend=_moment(lease["end"]),
        dtstamp=now,
        description=description,
        location=show_hosts(runs[0]["hosts"]),
        status="TENTATIVE" if lease["preemptible"] or lease["at_risk"] else "CONFIRMED",
    )


def _outage_events(plan: dict[str, Any], windows: list[Window], now: datetime) -> Iterator[ical.CalendarEvent]:
    for _, what, start, end, top, bottom in plan["bars"]:
        if what != "out":
            continue
        hosts = "..".join(dict.fromkeys((plan["hosts"][top], plan["hosts"][bottom - 1])))
        since, until = datetime.fromtimestamp(start, UTC), datetime.fromtimestamp(end, UTC)
        begun = (each for each in windows if each.get("reason") and _moment(each["start"]) < until)
        notes = [
            f"{each['hosts']}: {each['reason']}" for each in begun if "end" not in each or _moment(each["end"]) > since
        ]
        yield ical.CalendarEvent(
            uid=f"out-{hosts}-{end}@haizea",
            summary=f"{hosts} out of use",
            dtstart=since,
            dtend=until,
            dtstamp=now,
            description="\n".join(notes) or None,
        )


def _moment(iso: str) -> datetime:
    return datetime.fromisoformat(iso).astimezone(UTC)
