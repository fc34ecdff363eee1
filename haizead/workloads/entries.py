"""A request in a workload, with its arrival."""

from typing import Annotated, Any, Literal, TypeAlias

from msgspec import structs, to_builtins

from haizead.contract.fields import Duration, LongText, read
from haizead.contract.request_fields import RequestFields
from haizead.contract.to_model import request_of
from haizead.contract.viewer import conditions_view, group_views, image_view
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.model.request import Request
from haizead.model.resources import DEFAULT_VM
from haizead.workloads.workload import Arrival

_time = values.duration(least=0, most=values.LATEST_TIME)
Time: TypeAlias = Annotated[int, _time]  # from the workload's start


class Entry(RequestFields, kw_only=True):
    duration: Duration
    start: Annotated[int | Literal["now"], values.now_or(_time)] | None = None
    deadline: Time | None = None
    ssh_key: LongText | None = None  # a simulation has no guests to check it for
    arrival: Time = 0
    runtime: Duration | None = None


ENTRY_FIELDS = [field.name for field in structs.fields(Entry)]

_REWORDED = "name", "groups", "start", "preemptible", "project", "image"
_FIRST = "duration", "runtime", "deadline"
_AS_THEY_ARE = *_FIRST, *sorted({*ENTRY_FIELDS}.intersection(Request._fields).difference(_REWORDED, _FIRST))


def arrival_of(content: object) -> Arrival:
    entry = read(Entry, content)
    arrival, request = entry.arrival, request_of(entry)
    if request.start is not None and request.start < arrival:
        raise InputError(f"start: {request.start} is in the past at the arrival, {arrival}")
    if request.deadline is not None and request.deadline < arrival:
        raise InputError(f"deadline: {request.deadline} is in the past at the arrival, {arrival}")
    return arrival, request


def entry_of(arrival: Arrival) -> dict[str, Any]:
    """What `arrival_of` would make it from, without defaults."""
    time, request = arrival
    groups, image = _groups_of(request), request.only_image()
    entry: dict[str, Any] = {"name": request.name or None, "arrival": time}
    entry |= {"groups": groups} if request.written_as_groups else groups[0]
    entry |= {
        "start": "now" if request.kind == "immediate" else request.start,
        "preemptible": False if request.kind in ("best-effort", "deadline") and not request.preemptible else None,
        "project": None if request.project == "default" else request.project,
        "image": image_view(image) if image else None,
    }
    entry |= {name: getattr(request, name) for name in _AS_THEY_ARE}
    if request.rules:
        entry |= request.rules._asdict() | {"where": conditions_view(request.rules)}
    plain: dict[str, Any] = to_builtins({name: value for name, value in entry.items() if value is not None})
    return plain


def _groups_of(request: Request) -> list[dict[str, Any]]:
    groups: list[dict[str, Any]] = to_builtins(group_views(request))
    for number, group in enumerate(groups):
        if request.groups[number].resources == DEFAULT_VM:
            del group["resources"]
        if request.setups and (user_data := request.setups[number].user_data) is not None:
            group["user_data"] = user_data
    return groups
