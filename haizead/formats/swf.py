"""The Standard Workload Format of the Parallel Workloads Archive."""

import re
from functools import cache
from pathlib import Path

from haizead.formats.errors import InputError
from haizead.formats.lines import numbered_lines
from haizead.formats.validation import quoted
from haizead.formats.values import LATEST_TIME, LONGEST_DURATION_S, is_number
from haizead.formats.workload import Workload
from haizead.model.request import Request
from haizead.model.resources import DEFAULT_VM, Group

FIELDS = 18
_USED_FIELDS = {2: "submit time", 4: "run time", 5: "processors", 8: "requested processors", 9: "requested time"}
_SITE_SIZE = re.compile(r"[;#]\s*max(procs|nodes)\s*:\s*([0-9]{1,9})\b", re.IGNORECASE)


def read_swf(path: Path) -> Workload:
    workload = Workload(needs_site=True)
    sizes: dict[str, int] = {}
    groups_for = cache(lambda processors: (Group(processors, DEFAULT_VM),))
    title_line = 0
    # Only ASCII is read from these files, and old headers name people in Latin-1.
    for number, line in numbered_lines(path, errors="replace"):
        fields = line.split()
        if not fields:
            continue
        if not fields[0].isdigit():
            if fields[0][0] in ";#":
                if match := _SITE_SIZE.match(line.strip()):
                    sizes.setdefault(match[1].lower(), int(match[2]))
                continue
            if not workload.arrivals and not workload.skipped and sum(map(is_number, fields)) < FIELDS // 2:
                title_line = title_line or number
                continue
        try:
            arrival, runtime, processors, duration = _read_job(fields)
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        if runtime <= 0:
            workload.skipped["no run time"] += 1
        elif processors <= 0:
            workload.skipped["no processors"] += 1
        else:
            request = Request("best-effort", groups_for(processors), duration, fields[0], runtime)
            workload.arrivals.append((arrival, request))
    if title_line and not workload.arrivals and not workload.skipped:
        raise InputError(
            f"{path}, line {title_line}: not SWF, which is UTF-8 text with {FIELDS} numbers between blanks"
        )
    workload.hosts = sizes.get("procs") or sizes.get("nodes")
    return workload


def _read_job(fields: list[str]) -> tuple[int, int, int, int]:
    if len(fields) < FIELDS:
        raise ValueError(f"a job has {FIELDS} fields and this has {len(fields)}; is the file cut short?")
    try:
        numbers = int(fields[1]), int(fields[3]), int(fields[4]), int(fields[7]), int(fields[8])
        arrival, runtime, allocated, requested, duration = numbers
    except ValueError:
        arrival, runtime, allocated, requested, duration = (_truncated(fields, column) for column in _USED_FIELDS)
    if not 0 <= arrival <= LATEST_TIME:
        raise ValueError(f"field 2 (submit time) must be from 0 to {LATEST_TIME}, not {quoted(fields[1])}")
    if duration <= 0:
        duration = runtime
    if duration > LONGEST_DURATION_S:
        raise ValueError("the job asks for more than the limit of 100 years")
    return arrival, runtime, requested if requested > 0 else allocated, duration


def _truncated(fields: list[str], column: int) -> int:
    try:
        return int(float(fields[column - 1]))
    except (ValueError, OverflowError):
        problem = f"must be a number, not {quoted(fields[column - 1])}"
        raise ValueError(f"field {column} ({_USED_FIELDS[column]}) {problem}") from None
