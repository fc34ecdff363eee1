"""A request's fields, as they come over XML-RPC and in workloads."""

import re
from typing import Any

from haizea._fields import FIELDS, ROOM_FIELDS
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.resources import resources
from haizead.formats.validation import Check, list_of, quoted, record
from haizead.model.request import Image, Kind, Request
from haizead.model.resources import DEFAULT_VM, Group, resources_of

MAX_VMS = 1_000_000
MAX_GROUPS = 64
MAX_INPUT_HOSTS = 1000
LARGEST_IMAGE_TIB = 4
LONGEST_USER_DATA = 65536


def _input_hosts(value: object) -> str:
    if isinstance(value, list) and len(value) > MAX_INPUT_HOSTS:
        raise ValueError(f"must be at most {MAX_INPUT_HOSTS:,} hosts")
    return values.host_list(_long_text(value) if isinstance(value, str) else value, MAX_INPUT_HOSTS)


def _long_text(value: object) -> str:
    if not isinstance(value, str) or len(value) > LONGEST_USER_DATA:
        raise ValueError(f"must be text of at most {LONGEST_USER_DATA:,} characters")
    return value


def _ssh_key(value: object) -> str:
    """The value is never quoted back, as it may be a private key given by mistake."""
    keys = [line.strip() for line in _long_text(value).splitlines() if line.strip() and not line.startswith("#")]
    if not keys or not all(re.search(r"(?:^|\s)(?:ssh|ecdsa|sk)-\S{1,64} +AAAA", key) for key in keys):
        raise ValueError("must be public keys, one a line, as in ~/.ssh/id_ed25519.pub")
    return "\n".join(keys)


def image_size(value: object) -> int:
    """The link is booked for as long as the copy takes, and nobody else has it meanwhile."""
    size: int = values.size()(value)
    if size > LARGEST_IMAGE_TIB * 2**20:
        raise ValueError(f"must be at most {LARGEST_IMAGE_TIB}TiB, not {quoted(value)}")
    return size


_CHECKS: dict[str, Check] = {
    "text": values.text,
    "word": values.word,
    "long text": _long_text,
    "number": values.number(),
    "hosts": _input_hosts,
    "ssh keys": _ssh_key,
}
_SIMPLE_FIELDS = {name: _CHECKS[field.kind] for name, field in FIELDS.items()}
_IMAGE = record({"id": values.word, "size": image_size}, required=["id"])
_GROUP_FIELDS = {"vms": values.whole_number(1, MAX_VMS), "resources": resources(least=1)}
SIZE_FIELDS = _GROUP_FIELDS | {
    "groups": list_of(record(_GROUP_FIELDS), MAX_GROUPS),
    "duration": values.duration(),
    **{name: _SIMPLE_FIELDS[name] for name in ROOM_FIELDS},
    "image": lambda value: _IMAGE({"id": value} if isinstance(value, str) else value),
}


def request_fields(time: Check) -> dict[str, Check]:
    """`time` reads a moment, which is spelled differently in calls and in workloads."""
    return SIZE_FIELDS | {"start": now_or(time), "deadline": time, "preemptible": values.boolean} | _SIMPLE_FIELDS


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
    if "deadline" in fields:
        kind = "deadline"
    flexible = kind in ("best-effort", "deadline")
    if fields.get("preemptible") and not flexible:
        raise InputError("preemptible: a lease with a start and no deadline is a promise, and cannot be preemptible")
    if "image" in fields and "size" not in fields["image"]:
        raise InputError("image.size: is required, as there is no catalogue of images here")
    return Request(
        kind=kind,
        groups=groups_of(fields),
        duration=fields["duration"],
        runtime=fields.get("runtime"),
        preemptible=fields.get("preemptible", flexible),
        start=None if start == "now" else start,
        deadline=fields.get("deadline"),
        image=Image(fields["image"]["id"], fields["image"]["size"]) if "image" in fields else None,
        written_as_groups="groups" in fields,
        **{name: fields[name] for name in FIELDS if name in fields},
    )
