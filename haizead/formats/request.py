"""A request's fields, as they come over XML-RPC and in workloads."""

from typing import Any

from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.resources import resources
from haizead.formats.validation import Check, list_of, record
from haizead.model.request import Image, Kind, Request
from haizead.model.resources import DEFAULT_VM, Group, resources_of

MAX_VMS = 1_000_000
MAX_GROUPS = 64

_GROUP_FIELDS = {"vms": values.whole_number(1, MAX_VMS), "resources": resources(least=1)}
SIZE_FIELDS = _GROUP_FIELDS | {
    "groups": list_of(record(_GROUP_FIELDS), MAX_GROUPS),
    "duration": values.duration(),
    "image": record({"id": values.word, "size": values.size()}, required=("id", "size")),
}


def request_fields(time: Check) -> dict[str, Check]:
    """`time` reads a moment, which is spelled differently in calls and in workloads."""
    return SIZE_FIELDS | {
        "start": now_or(time),
        "deadline": values.unsupported,
        "preemptible": values.boolean,
        "name": values.text,
        "project": values.word,
        "bid": values.number(),
        "request_id": values.word,
    }


def now_or(time: Check) -> Check:
    return lambda value: "now" if isinstance(value, str) and value.strip().lower() == "now" else time(value)


def groups_of(fields: dict[str, Any]) -> tuple[Group, ...]:
    if "groups" in fields and fields.keys() & _GROUP_FIELDS:
        raise InputError("groups: give either groups, or vms and resources")
    groups = tuple(
        Group(group.get("vms", 1), resources_of(dict(DEFAULT_VM + group.get("resources", ()))))
        for group in fields.get("groups", [fields])
    )
    if sum(group.vms for group in groups) > MAX_VMS:
        raise InputError(f"groups: a lease has at most {MAX_VMS:,} VMs")
    return groups


def request_of(fields: dict[str, Any]) -> Request:
    """From fields that have passed their checks."""
    start = fields.get("start")
    kind: Kind = "best-effort" if start is None else "immediate" if start == "now" else "reservation"
    if fields.get("preemptible") and kind != "best-effort":
        raise InputError("preemptible: a lease with a start is a promise, and cannot be preemptible")
    return Request(
        kind=kind,
        groups=groups_of(fields),
        duration=fields["duration"],
        name=fields.get("name", ""),
        runtime=fields.get("runtime"),
        preemptible=fields.get("preemptible", kind == "best-effort"),
        start=start if kind == "reservation" else None,
        project=fields.get("project", "default"),
        image=Image(fields["image"]["id"], fields["image"]["size"]) if "image" in fields else None,
        bid=fields.get("bid"),
        request_id=fields.get("request_id"),
        written_as_groups="groups" in fields,
    )
