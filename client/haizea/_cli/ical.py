"""A site's calendar as iCalendar."""

from datetime import UTC, datetime
from typing import Any

from icalendar import Calendar, Event

from haizea._cli.output import show_hosts, show_vms
from haizea.common.replies import Window


def as_icalendar(plan: dict[str, Any], windows: list[Window]) -> bytes:
    """A lease keeps its UID, so that importing again updates it."""
    calendar: Any = Calendar(prodid="-//Haizea//Leases//EN", version="2.0")

    def add(uid: str, summary: str, start: datetime, end: datetime, **more: str) -> None:
        event: Any = Event()
        basics = {"uid": f"{uid}@haizea", "summary": summary, "dtstart": start, "dtend": end}
        for name, value in (basics | more | {"dtstamp": _moment(plan["now"])}).items():
            event.add(name, value)
        calendar.add_component(event)

    for lease in (lease for lease in plan["leases"] if "project" in lease and "start" in lease):
        runs = [step for step in lease["reservations"] if step["type"] == "vm"]
        rest = ". It is then preempted, and goes on when there is room." * ("preempted_by" in runs[-1])
        add(
            f"lease-{lease['id']}-{_moment(lease['submitted']):%Y%m%d%H%M%S}",
            lease["name"] or f"Lease {lease['id']}",
            *map(_moment, (lease["start"], lease["end"])),
            description=f"Lease {lease['id']}, {lease['kind']}: {show_vms(lease)}{rest}",
            location=show_hosts(runs[0]["hosts"]),
            status="TENTATIVE" if lease["preemptible"] or lease["at_risk"] else "CONFIRMED",
        )
    for _, _, start, end, top, bottom in (bar for bar in plan["bars"] if bar[1] == "out"):
        hosts = "..".join(dict.fromkeys((plan["hosts"][top], plan["hosts"][bottom - 1])))
        since, until = (datetime.fromtimestamp(time, UTC) for time in (start, end))
        begun = (each for each in windows if each.get("reason") and _moment(each["start"]) < until)
        notes = [
            f"{each['hosts']}: {each['reason']}" for each in begun if "end" not in each or _moment(each["end"]) > since
        ]
        add(
            f"out-{hosts}-{end}",
            f"{hosts} out of use",
            since,
            until,
            **({"description": "\n".join(notes)} if notes else {}),
        )
    return bytes(calendar.to_ical())


def _moment(iso: str) -> datetime:
    return datetime.fromisoformat(iso).astimezone(UTC)
