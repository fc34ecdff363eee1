"""What every workload reader produces."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.request import request_fields, request_of
from haizead.formats.validation import record, validate
from haizead.model.request import Request

Arrival: TypeAlias = tuple[int, Request]

_time = values.duration(least=0, most=values.LATEST_TIME)
_ENTRY = record(request_fields(_time) | {"arrival": _time, "runtime": values.duration()}, required=["duration"])


@dataclass
class Workload:
    arrivals: list[Arrival] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    hosts: int | None = None  # the size of site that the file names
    site: list[dict[str, Any]] | None = None  # or the site itself, as the configuration lists hosts
    needs_site: bool = False  # its sizes only make sense on the site that it was recorded on


def arrival_of(content: object) -> Arrival:
    """From a request's fields with its `arrival` and `runtime`."""
    fields = validate(_ENTRY, content)
    arrival, request = fields.get("arrival", 0), request_of(fields)
    if request.start is not None and request.start < arrival:
        raise InputError(f"start: {request.start} is in the past at the arrival, {arrival}")
    if request.deadline is not None and request.deadline < arrival:
        raise InputError(f"deadline: {request.deadline} is in the past at the arrival, {arrival}")
    return arrival, request
