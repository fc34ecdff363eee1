"""Reads workload files of any format, and merges them."""

import re
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from operator import itemgetter
from pathlib import Path

from haizead.formats.errors import InputError
from haizead.model.resources import Group, Resources, resources_of
from haizead.workloads.options import FORMATS, Options
from haizead.workloads.workload import Workload, moved

_SUFFIXES = {f".{name}": name for name in FORMATS} | {".ndjson": "jsonl", ".xml": "lwf"}
_SUFFIXES |= dict.fromkeys((".tsv", ".psv", ".xls", ".xlsx"), "csv")
_FIRST_UNIX_TIME = 10**9  # in 2001; no workload begins 31 years after its own start
_LEAST_LIKELY_MIB = 32  # few guests boot in less, and many people mean GiB
# A reader is loaded only when it is needed, since a short run is mostly imports.
_READERS = {
    "batsim": "batsim:read_batsim",
    "sacct-json": "sacct_json:read_sacct_json",
    "csv": "lease_table:read_csv",
    "gwf": "swf:read_gwf",
    "jsonl": "jsonl:read_jsonl",
    "lwf": "lwf:read_lwf",
    "sacct": "job_log:read_sacct",
    "swf": "swf:read_swf",
}


def format_by_name(path: Path) -> str | None:
    name = path.name.lower().removesuffix(".gz")
    return _SUFFIXES.get(Path(name).suffix) or ("sacct" if "sacct" in name else None)


def _format_of(path: Path) -> str | None:
    """Three formats have names that end in .json, so those are told apart by their keys."""
    if not path.name.lower().removesuffix(".gz").endswith(".json"):
        return format_by_name(path)
    from haizead.formats.text import first_characters

    keys = set(re.findall(r'"(\w+)"\s*:', first_characters(path)))
    if keys & {"subtime", "profiles", "nb_res"} and "duration" not in keys:
        return "batsim"
    return "sacct-json" if keys & {"jobs", "job_id", "meta"} and "duration" not in keys else "jsonl"


def read_workloads(paths: Sequence[Path], options: Options | None = None) -> Workload:
    """In order of arrival, with the earlier file and line first on ties."""
    merged, options = Workload(paths=list(paths)), options or Options()
    workloads = [
        _read(path, (options.format if len(paths) == 1 else None) or _format_of(path) or options.format, options)
        for path in paths
    ]
    first_date = min((time for each in workloads if each.has_dates for time, _ in each.arrivals), default=0)
    for workload in workloads:
        if workload.has_dates:
            workload.arrivals = [moved(each, each[0] - first_date) for each in workload.arrivals]
        if workload is workloads[0] and (options.annotations or options.images):
            from haizead.workloads.annotations import annotate

            annotate(workload, options)
        merged.add(workload)
    if options.are_for_jobs and not any(workload.is_log for workload in workloads):
        merged.warnings.append("--processors-per-vm, --projects, --queues and --memory trace act on logs of jobs alone")
    if (options.column or options.sheet) and not merged.columns:
        merged.warnings.append("--column and --sheet act on tables alone")
    merged.arrivals.sort(key=itemgetter(0))
    if merged.arrivals and (options.start is not None or options.end is not None or options.load != 1):
        _retime(merged, options)
    if isinstance(options.memory, int):
        _give_memory(merged, options.memory)
    if options.memory != "trace" and not all(each.is_log and not options.memory for each in workloads):
        merged.warnings += _doubts_on_memory(merged)
    return merged


def _read(path: Path, kind: str | None, options: Options) -> Workload:
    if not kind:
        raise InputError(f"{path}: its name does not tell its format, so give --format: one of {', '.join(FORMATS)}")
    if kind in ("gwf", "lwf") and path.is_fifo():
        raise InputError(
            f"{path}: {kind} has two forms, so it is read twice, which a pipe cannot be; save it as a file"
        )
    module, function = _READERS[kind].split(":")
    workload: Workload = getattr(import_module(f"haizead.workloads.{module}"), function)(path, options)
    if workload.arrivals and (workload.is_log or kind == "csv"):
        workload.has_dates |= min(map(itemgetter(0), workload.arrivals)) >= _FIRST_UNIX_TIME
    if not workload.arrivals and not workload.skipped:
        workload.warnings.append(f"{path} has no leases")
    return workload


def _doubts_on_memory(workload: Workload) -> list[str]:
    shapes = {group.resources for _, request in workload.arrivals for group in request.groups}
    if (least := min((dict(shape)["memory"] for shape in shapes), default=_LEAST_LIKELY_MIB)) >= _LEAST_LIKELY_MIB:
        return []
    return [f"some VMs have {least} MiB of memory, since a bare number is MiB; for GiB, write {least}GiB"]


def _retime(workload: Workload, options: Options) -> None:
    first, start = workload.arrivals[0][0], options.start or 0
    if options.end is not None and options.end <= start:
        raise InputError("the window must end after it starts")
    end = float("inf") if options.end is None else options.end
    kept = [each for each in workload.arrivals if start <= each[0] - first < end]
    workload.skipped["outside the window"] += len(workload.arrivals) - len(kept)
    workload.skipped = +workload.skipped
    origin = first if options.start is None else 0
    workload.arrivals = [moved(each, origin + int((each[0] - first - start) / options.load)) for each in kept]


def _give_memory(workload: Workload, mib: int) -> None:
    @cache
    def changed(amounts: Resources) -> Resources:
        return resources_of(dict(amounts) | {"memory": mib})

    workload.arrivals = [
        (time, request._replace(groups=tuple(Group(vms, changed(amounts)) for vms, amounts in request.groups)))
        for time, request in workload.arrivals
    ]
    workload.host_size = changed(workload.host_size)
