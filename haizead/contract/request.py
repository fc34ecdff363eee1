"""A request's fields, as they come over XML-RPC and in workloads."""

from typing import Any

from haizea.common.fields import FIELDS, ROOM_FIELDS
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.group_names import group_name, require_distinct_hostnames
from haizead.formats.resources import resources
from haizead.formats.rules import RULE_FIELDS, rules_of
from haizead.formats.validation import Check, list_of, quoted, record, taking
from haizead.formats.values import LARGEST_IMAGE_TIB, LONGEST_USER_DATA, image_size, long_text
from haizead.model.request import GroupSetup, Image, Kind, Request, bundle, setups_of
from haizead.model.resources import DEFAULT_VM, Group, resources_of

MAX_VMS = 1_000_000
MAX_GROUPS = 64
MAX_INPUT_HOSTS = 1000
MOST_USER_DATA = 4 * LONGEST_USER_DATA  # of a lease and its groups


@taking("string", "array", items={"type": ["string"]}, description="A host list such as node[1-4], or names")
def _input_hosts(value: object) -> str:
    if isinstance(value, list) and len(value) > MAX_INPUT_HOSTS:
        raise ValueError(f"must be at most {MAX_INPUT_HOSTS:,} hosts")
    return values.host_list(long_text(value) if isinstance(value, str) else value, MAX_INPUT_HOSTS)


_IMAGE = record({"id": values.word, "size": image_size}, required=["id"])


@taking("string", like=_IMAGE)
def _image(value: object) -> Any:
    return _IMAGE({"id": value} if isinstance(value, str) else value)


_CHECKS: dict[str, Check] = {
    "text": values.text,
    "word": values.word,
    "name": values.name,
    "long text": long_text,
    "number": values.number(),
    "flag": values.boolean,
    "hosts": _input_hosts,
    "ssh keys": long_text,  # the daemon checks them, and user data; a simulation has no guests
}
_SIMPLE_FIELDS = {
    name: values.choice(field.choices) if field.choices else _CHECKS[field.kind] for name, field in FIELDS.items()
}
_GROUP_FIELDS = {"vms": values.whole_number(1, MAX_VMS), "resources": resources(least=1)}
_SETUP_FIELDS = {"name": group_name, "image": _image, "user_data": long_text, "input_hosts": _input_hosts}
SIZE_FIELDS = _GROUP_FIELDS | {
    **RULE_FIELDS,
    "groups": list_of(record(_GROUP_FIELDS | _SETUP_FIELDS | RULE_FIELDS), MAX_GROUPS),
    "duration": values.duration(),
    **{name: _SIMPLE_FIELDS[name] for name in ROOM_FIELDS},
    "image": _image,
}


def request_fields(time: Check) -> dict[str, Check]:
    """`time` reads a moment, which is spelled differently in calls and in workloads."""
    return SIZE_FIELDS | {"start": now_or(time), "deadline": time, "preemptible": values.boolean} | _SIMPLE_FIELDS


def now_or(time: Check) -> Check:
    @taking(like=time, description="now, or ISO 8601 with a zone")
    def check(value: object) -> Any:
        return "now" if isinstance(value, str) and value.strip().lower() == "now" else time(value)

    return check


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
    if fields.get("discard") and "disks" in fields:
        raise InputError("discard: named disks are kept until you remove them; leave out one of the two")
    request = Request(
        kind=kind,
        groups=groups_of(fields),
        duration=fields["duration"],
        runtime=fields.get("runtime"),
        preemptible=fields.get("preemptible", flexible),
        start=None if start == "now" else start,
        deadline=fields.get("deadline"),
        image=_image_of(fields),
        written_as_groups="groups" in fields,
        rules=rules_of(fields),
        **{name: fields[name] for name in FIELDS if name in fields},
    )
    return _with_setups(request, fields["groups"]) if "groups" in fields else request


def _image_of(fields: dict[str, Any], place: str = "") -> Image | None:
    if "image" not in fields:
        return None
    if "size" not in fields["image"]:
        raise InputError(f"{place}image.size: is required, as there is no catalogue of images here")
    return Image(fields["image"]["id"], fields["image"]["size"])


def _with_setups(request: Request, groups: list[dict[str, Any]]) -> Request:
    setups = setups_of(
        GroupSetup(
            group.get("name"),
            _image_of(group, f"groups[{number}]."),
            *(group.get("user_data"), group.get("input_hosts"), rules_of(group)),
        )
        for number, group in enumerate(groups)
    )
    if not setups:
        return request
    request = request._replace(setups=setups)
    require_distinct_hostnames(request)
    if request.user_data_length() > MOST_USER_DATA:
        raise InputError(f"groups: a lease and its groups have at most {MOST_USER_DATA:,} characters of user_data")
    if not (images := request.images()):
        return request
    _check_images(request)
    if len(images) == 1:
        return request._replace(image=images[0])
    if (image := bundle(images)).size_mib > LARGEST_IMAGE_TIB * 2**20:
        raise InputError(f"groups: their images must be at most {LARGEST_IMAGE_TIB}TiB together")
    whole = tuple(setup._replace(image=setup.image or request.image) for setup in setups)
    return request._replace(image=image, setups=whole)


def _check_images(request: Request) -> None:
    sizes: dict[str, int] = {}
    for group in range(len(request.groups)):
        if not (image := request.setup_of(group).image):
            raise InputError(f"groups[{group}].image: is required, as another group has one and the lease has none")
        if sizes.setdefault(image.id, image.size_mib) != image.size_mib:
            raise InputError(f"groups[{group}].image: {quoted(image.id)} has another size in an earlier group")
