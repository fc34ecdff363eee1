"""Reads workload files of any format, and merges them."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from pathlib import Path

from haizead.formats.errors import InputError
from haizead.formats.jsonl import read_jsonl
from haizead.formats.swf import read_swf
from haizead.formats.workload import Workload

READERS: dict[str, Callable[[Path], Workload]] = {".swf": read_swf, ".jsonl": read_jsonl}


def read_workloads(paths: Sequence[Path]) -> Workload:
    """In order of arrival, with the earlier file and line first on ties."""
    merged = Workload()
    for path in paths:
        reader = READERS.get(Path(path.name.lower().removesuffix(".gz")).suffix)
        if not reader:
            raise InputError(f"{path}: the name of a workload ends in {' or '.join(READERS)}, and then perhaps .gz")
        workload = reader(path)
        merged.arrivals += workload.arrivals
        merged.skipped += workload.skipped
        merged.hosts = merged.hosts or workload.hosts
        merged.needs_site |= workload.needs_site and bool(workload.arrivals)
    merged.arrivals.sort(key=itemgetter(0))
    return merged
