"""Reads workload files of any format, and merges them."""

from collections.abc import Sequence
from importlib import import_module
from operator import itemgetter
from pathlib import Path

from haizead.formats.errors import InputError
from haizead.formats.workload import Workload

FORMATS = {".swf": "swf", ".jsonl": "jsonl", ".lwf": "lwf", ".xml": "lwf"}


def read_workloads(paths: Sequence[Path]) -> Workload:
    """In order of arrival, with the earlier file and line first on ties."""
    merged = Workload()
    for path in paths:
        kind = FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
        if not kind:
            raise InputError(
                f"{path}: the name of a workload ends in one of {', '.join(FORMATS)}, and then perhaps .gz"
            )
        # A reader is loaded only when it is needed, since a short run is mostly imports.
        workload: Workload = getattr(import_module(f"haizead.formats.{kind}"), f"read_{kind}")(path)
        merged.arrivals += workload.arrivals
        merged.skipped += workload.skipped
        if not merged.hosts and not merged.site:
            merged.hosts, merged.site = workload.hosts, workload.site
        merged.needs_site |= workload.needs_site and bool(workload.arrivals)
    merged.arrivals.sort(key=itemgetter(0))
    return merged
