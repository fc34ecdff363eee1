"""Reads the files of `haizead simulate --out`, and writes them for other programs."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

from haizea._csv import write_csv
from haizead.formats.bars import Layout
from haizead.formats.errors import InputError
from haizead.formats.lease_view import View
from haizead.formats.lines import opened
from haizead.formats.workloads.writing import SwfWriter
from haizead.model.hostnames import expand

BATSIM_COLUMNS = (
    *("job_id", "workload_name", "submission_time", "requested_number_of_resources", "requested_time", "success"),
    *("starting_time", "execution_time", "finish_time", "waiting_time", "turnaround_time", "stretch"),
    "allocated_resources",
)
_SWF_STATUS = {"done": 1, "failed": 0}


class Results:
    def __init__(self, folder: Path) -> None:
        if not (folder / "leases.jsonl").is_file():
            raise InputError(f"{folder}: not a directory that 'haizead simulate --out' has written")
        self.folder = folder
        self._host_groups: dict[str, dict[str, float]] = self._read("site.json", "hosts")["hosts"]

    def layout(self) -> Layout:
        return Layout((expand(names), size) for names, size in self._host_groups.items())

    @cached_property
    def summary(self) -> dict[str, Any]:
        return dict(self._read("summary.json", "leases"))

    def leases(self) -> Iterator[View]:
        with opened(self.folder / "leases.jsonl", "rt", encoding="utf-8") as file:
            for number, line in enumerate(file, 1):
                yield _parsed(line, f"{self.folder / 'leases.jsonl'}, line {number}")

    def _read(self, name: str, key: str) -> Any:
        with opened(self.folder / name, "rt", encoding="utf-8") as file:
            content = _parsed(file.read(), str(self.folder / name))
        if not isinstance(content, dict) or key not in content:
            raise InputError(f"{self.folder / name}: has no {key}")
        return content


def write_results_as_swf(results: Results, file: TextIO) -> None:
    """The wait is up to the first start, and the run time is the work that was kept."""
    swf = SwfWriter(file, len(results.layout().hosts))
    for lease in results.leases():
        work = sum(step["end"] - step["start"] for step in _runs(lease) if not step.get("lost"))
        wait = lease["start"] - lease["submitted"] if "start" in lease else -1
        swf.add(lease, lease["submitted"], wait, work or -1, _SWF_STATUS.get(lease["state"], 5))


def write_results_as_batsim(results: Results, file: TextIO) -> None:
    """A row is an unbroken run, so a lease that was preempted has several."""

    def job_rows() -> Iterator[tuple[object, ...]]:
        yield BATSIM_COLUMNS
        layout = results.layout()
        for lease in results.leases():
            for number, run in enumerate(_runs(lease), 1):
                submitted, start, end = lease["submitted"], run["start"], run["end"]
                spans = sorted(span for hosts in run["hosts"] for span in layout.spans_of(hosts))
                yield (
                    *(f"{lease['name'] or lease['id']}" + f"#{number}" * (number > 1), lease["project"], submitted),
                    *(lease["vms"], lease["duration"], int(lease["state"] == "done" and not run.get("lost"))),
                    *(start, end - start, end, start - submitted, end - submitted),
                    round((end - submitted) / max(1, end - start), 6),
                    " ".join(f"{first}-{stop - 1}" if stop > first + 1 else str(first) for first, stop in spans),
                )

    write_csv(file, job_rows())


def _runs(lease: View) -> list[View]:
    return [step for step in lease["reservations"] if step["type"] == "vm"]


def _parsed(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{where}: not whole JSON") from None
