"""Workloads with one JSON request on each line."""

import json
from pathlib import Path

from haizead.formats.errors import InputError
from haizead.formats.lines import at_line, numbered_lines
from haizead.formats.workloads.options import Options
from haizead.formats.workloads.workload import Arrival, Workload, arrival_of
from haizead.model.request import Request


def read_jsonl(path: Path, _: Options) -> Workload:
    workload = Workload()
    first_with_id: dict[str, Request] = {}
    for number, line in numbered_lines(path):
        if not line.strip() or line.lstrip().startswith(("#", "//")):
            continue
        with at_line(path, number):
            arrival, request = _read_line(line)
            first = request if request.request_id is None else first_with_id.setdefault(request.request_id, request)
            if first != request:
                raise InputError("request_id: an earlier line has it, with a different request")
        if first is request:
            workload.arrivals.append((arrival, request))
        else:
            workload.skipped["a repeated request_id"] += 1
    return workload


def _read_line(line: str) -> Arrival:
    try:
        content = json.loads(line, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise InputError(f"not a whole JSON object ({error.msg.lower()}, column {error.pos + 1})") from None
    except (RecursionError, ValueError):
        raise InputError("nested too deeply, or with a number that is too long") from None
    return arrival_of(content)


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        names = [name for name, _ in pairs]
        raise InputError(f"{next(name for name in members if names.count(name) > 1)}: is given twice")
    return members
