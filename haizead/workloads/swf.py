"""The Standard Workload Format of the Parallel Workloads Archive, and the Grid Workloads Archive's extension of it."""

import re
from functools import lru_cache
from pathlib import Path

from haizead.formats.errors import InputError
from haizead.formats.lines import numbered_lines
from haizead.formats.validation import quoted
from haizead.formats.values import is_number
from haizead.workloads.jobs import JobConverter, JobDetails
from haizead.workloads.options import Options
from haizead.workloads.workload import Workload

FIELDS = 18
_NUMBERS = {2: "submit time", 4: "run time", 5: "processors", 8: "requested processors", 9: "requested time"}
_MEMORY = {10: "requested memory", 7: "used memory"}
_PART_STATUSES = "2", "3", "4"
_SITE_SIZE = re.compile(r"[;#]\s*max(procs|nodes)\s*:\s*([0-9]{1,9})\b", re.IGNORECASE)


def read_swf(path: Path, options: Options) -> Workload:
    jobs = JobConverter(options)
    sizes: dict[str, int] = {}
    title_line, has_begun, parts = 0, False, list[tuple[int, list[str]]]()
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
            if not has_begun and sum(map(is_number, fields)) < FIELDS // 2:
                title_line = title_line or number
                continue
            fields[0] = re.sub(r"\.0*$", "", fields[0])
        has_begun = True
        try:
            if len(fields) >= FIELDS and fields[10] in _PART_STATUSES:
                _truncated(fields, 4)
                parts.append((number, fields))
            else:
                _add_job(jobs, fields)
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    if parts:
        _add_jobs_in_parts(path, jobs, parts)
    if title_line and not has_begun:
        raise InputError(
            f"{path}, line {title_line}: not SWF, which is UTF-8 text with {FIELDS} numbers between blanks"
        )
    return jobs.finish(sizes.get("procs") or sizes.get("nodes"))


def read_gwf(path: Path, options: Options) -> Workload:
    """The archive's first columns are SWF's. Other programs use the name for tables with a header line."""
    from haizead.workloads.job_log import COLUMNS, read_sacct
    from haizead.workloads.table import has_header

    has_names = options.columns or options.column or has_header(path, COLUMNS)
    return (read_sacct if has_names else read_swf)(path, options)


def _add_jobs_in_parts(path: Path, jobs: JobConverter, parts: list[tuple[int, list[str]]]) -> None:
    """A job that was checkpointed has a line for each part, and should have one that sums them up."""
    summed_up, by_job = {request.name for _, request in jobs.workload.arrivals}, dict[str, tuple[int, list[str]]]()
    for number, fields in parts:
        if fields[0] in summed_up or fields[0] in by_job:
            jobs.workload.skipped["a part of a job"] += 1
        if fields[0] not in summed_up and (first := by_job.setdefault(fields[0], (number, fields))[1]) is not fields:
            first[3] = str(max(0, _truncated(first, 4)) + max(0, _truncated(fields, 4)))
    for number, fields in by_job.values():
        try:
            _add_job(jobs, fields)
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from None


def _add_job(jobs: JobConverter, fields: list[str]) -> None:
    if len(fields) < FIELDS:
        raise ValueError(f"a job has {FIELDS} fields and this has {len(fields)}; is the file cut short?")
    try:
        numbers = int(fields[1]), int(fields[3]), int(fields[4]), int(fields[7]), int(fields[8])
        arrival, runtime, allocated, requested, limit = numbers
    except ValueError:
        arrival, runtime, allocated, requested, limit = (_truncated(fields, column) for column in _NUMBERS)
    if arrival == -1:
        jobs.workload.skipped["no submit time"] += 1
        return
    processors, details = requested if requested > 0 else allocated, None
    if jobs.needs_details:
        kib = 0
        if jobs.needs_memory:
            kib = next((amount for column in _MEMORY if (amount := _truncated(fields, column)) > 0), 0)
        details = JobDetails(kib * processors / 1024, _id(fields[11]), _id(fields[12]), _id(fields[14]))
    jobs.add(fields[0], arrival, runtime, processors, limit, details)


@lru_cache(maxsize=4096)
def _id(field: str) -> str:
    """Of a user, a group or a queue. Empty if it is unknown."""
    return re.sub(r"^-1(?:\.0*)?$|\.0*$", "", field)


def _truncated(fields: list[str], column: int) -> int:
    try:
        return int(float(fields[column - 1]))
    except (ValueError, OverflowError):
        problem = f"must be a number, not {quoted(fields[column - 1])}"
        raise ValueError(f"field {column} ({(_NUMBERS | _MEMORY)[column]}) {problem}") from None
