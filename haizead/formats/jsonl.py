"""Workloads with one JSON request on each line."""

import json
from pathlib import Path

from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.lines import numbered_lines
from haizead.formats.request import request_fields, request_of
from haizead.formats.validation import record, validate
from haizead.formats.workload import Arrival, Workload

_time = values.duration(least=0, most=values.LATEST_TIME)
_LINE = record(request_fields(_time) | {"arrival": _time, "runtime": values.duration()}, required=["duration"])


def read_jsonl(path: Path) -> Workload:
    workload = Workload()
    for number, line in numbered_lines(path):
        if line.strip() and not line.lstrip().startswith(("#", "//")):
            try:
                workload.arrivals.append(_read_line(line))
            except InputError as error:
                raise InputError(f"{path}, line {number}: {'; '.join(str(error).splitlines())}") from None
    return workload


def _read_line(line: str) -> Arrival:
    try:
        content = json.loads(line, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise InputError(f"not a whole JSON object ({error.msg.lower()}, column {error.pos + 1})") from None
    except (RecursionError, ValueError):
        raise InputError("nested too deeply, or with a number that is too long") from None
    fields = validate(_LINE, content)
    arrival, request = fields.get("arrival", 0), request_of(fields)
    if request.start is not None and request.start < arrival:
        raise InputError(f"start: {request.start} is in the past at the arrival, {arrival}")
    return arrival, request


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        names = [name for name, _ in pairs]
        raise InputError(f"{next(name for name in members if names.count(name) > 1)}: is given twice")
    return members
