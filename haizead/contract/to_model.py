"""Makes the model's `Request` from a request's fields, and refuses fields that do not go together."""

from collections.abc import Sequence

from haizead.contract.fields import given
from haizead.contract.request_fields import MAX_VMS, GroupFields, RequestFields, VmFields
from haizead.formats.errors import InputError
from haizead.formats.group_names import require_distinct_hostnames
from haizead.formats.validation import quoted
from haizead.formats.values import LARGEST_IMAGE_TIB, LONGEST_USER_DATA
from haizead.model.request import GroupSetup, Image, Kind, Request, bundle, setups_of
from haizead.model.resources import DEFAULT_VM, Group, resources_of
from haizead.model.rules import Rules

MOST_USER_DATA = 4 * LONGEST_USER_DATA  # of a lease and its groups

_AS_THEY_ARE = set(Request._fields) - {"groups", "preemptible", "start", "image"}


def request_of(fields: RequestFields, user: str = "") -> Request:
    kind = _kind_of(fields)
    is_flexible = kind in ("best-effort", "deadline")
    if fields.preemptible and not is_flexible:
        raise InputError("preemptible: a lease with a start and no deadline is a promise, and cannot be preemptible")
    if fields.discard and fields.disks:
        raise InputError("discard: named disks are kept until you remove them; leave out one of the two")
    request = Request(
        kind=kind,
        groups=_groups_of(fields),
        preemptible=is_flexible if fields.preemptible is None else fields.preemptible,
        start=None if fields.start == "now" else fields.start,
        image=_image_of(fields),
        written_as_groups=bool(fields.groups),
        rules=_rules_of(fields),
        user=user,
        **{name: value for name, value in given(fields).items() if name in _AS_THEY_ARE},
    )
    return _with_setups(request, fields.groups) if fields.groups else request


def _kind_of(fields: RequestFields) -> Kind:
    if fields.deadline is not None:
        return "deadline"
    if fields.start is None:
        return "best-effort"
    return "immediate" if fields.start == "now" else "reservation"


def _groups_of(fields: RequestFields) -> tuple[Group, ...]:
    if fields.groups and (fields.vms is not None or fields.resources is not None):
        raise InputError("groups: give either groups, or vms and resources")
    asked: Sequence[VmFields] = fields.groups or [fields]
    groups = tuple(Group(each.vms or 1, resources_of(dict(DEFAULT_VM + (each.resources or ())))) for each in asked)
    if sum(group.vms for group in groups) > MAX_VMS:
        raise InputError(f"groups: a lease has at most {MAX_VMS:,} VMs")
    return groups


def _rules_of(fields: VmFields) -> Rules | None:
    rules = Rules(fields.where or (), fields.spread, fields.together, fields.exclusive or None)
    return rules if any(rules) else None


def _image_of(fields: VmFields, place: str = "") -> Image | None:
    if not fields.image:
        return None
    if fields.image.size is None:
        raise InputError(f"{place}image.size: is required, as there is no catalogue of images here")
    return Image(fields.image.id, fields.image.size)


def _with_setups(request: Request, groups: list[GroupFields]) -> Request:
    setups = setups_of(
        GroupSetup(
            name=group.name,
            image=_image_of(group, f"groups[{number}]."),
            user_data=group.user_data,
            input_hosts=group.input_hosts,
            rules=_rules_of(group),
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
