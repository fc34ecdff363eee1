"""Workloads of JSON requests: one on each line, or all in an array."""

import json
from collections.abc import Iterator
from pathlib import Path

from haizead.formats.errors import InputError
from haizead.formats.lines import at_line
from haizead.formats.text import first_characters, text_lines
from haizead.model.request import Request
from haizead.workloads.entries import arrival_of
from haizead.workloads.json_document import JsonDocument, require_decoded, without_repeats
from haizead.workloads.options import Options
from haizead.workloads.workload import Workload

_DECODER = json.JSONDecoder(object_pairs_hook=without_repeats)


def read_jsonl(path: Path, _: Options) -> Workload:
    is_array = path.is_file() and first_characters(path).lstrip().startswith("[")
    entries = _array(path) if is_array else _lines(path)
    workload = Workload()
    first_with_id: dict[str, Request] = {}
    for number, content in entries:
        with at_line(path, number):
            arrival, request = arrival_of(content)
            first = request if request.request_id is None else first_with_id.setdefault(request.request_id, request)
            if first != request:
                raise InputError("request_id: an earlier line has it, with a different request")
        if first is request:
            workload.arrivals.append((arrival, request))
        else:
            workload.skipped["a repeated request_id"] += 1
    return workload


def _array(path: Path) -> Iterator[tuple[int, object]]:
    document = JsonDocument(path, _DECODER)
    document.require_decoded()
    yield from document.items()
    document.require_end()


def _lines(path: Path) -> Iterator[tuple[int, object]]:
    for number, line in text_lines(path):
        if line.strip() and not line.lstrip().startswith(("#", "//")):
            with at_line(path, number):
                require_decoded(line)
                content = _parsed(line)
            yield number, content


def _parsed(line: str) -> object:
    if line.lstrip().startswith("["):
        raise InputError("an array of requests must be all that is in its file, and that must be no pipe")
    try:
        return _DECODER.decode(line)
    except json.JSONDecodeError as error:
        raise InputError(f"not a whole JSON object ({error.msg.lower()}, column {error.pos + 1})") from None
    except (RecursionError, ValueError):
        raise InputError("nested too deeply, or with a number that is too long") from None
