"""What `sacct --json` writes, from Slurm 21.08 on."""

import re
from math import isfinite
from pathlib import Path
from typing import Any

from haizead.formats.errors import InputError
from haizead.formats.lines import at_line
from haizead.formats.validation import quoted
from haizead.workloads.jobs import JobConverter, JobDetails
from haizead.workloads.json_document import JsonDocument, require_decoded
from haizead.workloads.options import Options
from haizead.workloads.workload import Workload

_NO_LIMIT = 2**32 - 2  # minutes; this and the next number are Slurm's for none
_NO_NUMBERS = None, "Infinity", "-Infinity", "NaN"


def read_sacct_json(path: Path, options: Options) -> Workload:
    """The array of jobs may also stand alone, as `jq .jobs` leaves it."""
    document, jobs = JsonDocument(path), JobConverter(options)
    keys = ["jobs"] if document.is_at("[") else document.keys()
    for key in keys:
        if key == "jobs":
            for line, job in document.items():
                with at_line(path, line):
                    _add(jobs, job, options)
        elif (other := document.value()) and key == "errors":
            jobs.workload.warnings.append(f"{path}: sacct met an error, so jobs may be missing: {quoted(other)}")
    document.require_end()
    jobs.workload.has_dates = True
    jobs.workload.warnings += jobs.warnings_on_gpus(path)
    return jobs.finish()


def _add(jobs: JobConverter, job: Any, options: Options) -> None:
    if not isinstance(job, dict) or not isinstance(times := job.get("time"), dict) or "job_id" not in job:
        raise InputError("a job from sacct --json has a job_id and a time; that of squeue or scontrol will not do")
    if not (submitted := _number(times, "submission")):
        jobs.workload.skipped["no submit time"] += 1
        return
    held = _resources(job, "requested") | _resources(job, "allocated")
    nodes, cpus = (
        _number(job, "allocation_nodes") or held.get("node", 0),
        held.get("cpu") or _number(job.get("required"), "CPUs"),
    )
    limit = 60 * minutes if (minutes := _number(times, "limit")) < _NO_LIMIT else 0
    details = JobDetails(held.get("mem", 0), *(str(job.get(name) or "") for name in ("user", "account", "partition")))
    if options.users or options.projects == "users":
        require_decoded(details.user)
    if options.projects == "groups":
        require_decoded(details.group)
    if options.queues:
        require_decoded(details.queue)
    size, has_gpus = cpus if options.processors_per_vm else nodes, any(name.startswith("gres/gpu") for name in held)
    name = str(job["job_id"]).removesuffix(".0")
    jobs.add_checked(name, submitted, _number(times, "elapsed"), size, limit, details, has_gpus)


def _resources(job: dict[str, Any], which: str) -> dict[str, int]:
    listed = tres.get(which) if isinstance(tres := job.get("tres"), dict) else None
    entries = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
    return {_name_of(each): count for each in entries if (count := _number(each, "count")) > 0}


def _name_of(resource: dict[str, Any]) -> str:
    return f"{resource.get('type')}/{resource['name']}" if resource.get("name") else str(resource.get("type"))


def _number(holder: Any, name: str) -> int:
    """0 if it is unknown. From Slurm 23.02 on, many are written as {set, infinite, number}."""
    value = holder.get(name) if isinstance(holder, dict) else None
    if isinstance(value, dict):
        value = value.get("number") if value.get("set", True) and not value.get("infinite") else None
    if value in _NO_NUMBERS or (type(value) is float and not isfinite(value)):
        return 0
    if type(value) not in (int, float) and not (isinstance(value, str) and re.fullmatch("-?[0-9]{1,20}", value)):
        raise InputError(f"{name}: must be a number, not {quoted(value)}")
    return int(value)
