"""The `workload` section of the configuration: which files, and how they are read."""

from pathlib import Path
from typing import NamedTuple

from haizead.formats import values
from haizead.formats.validation import Check, list_of, record

FORMATS = ("swf", "gwf", "sacct", "csv", "jsonl", "lwf")


class Options(NamedTuple):
    format: str | None = None
    columns: list[str] | None = None  # of a table with no header line
    processors_per_vm: int | None = None
    memory: int | str | None = None  # of every VM, or "trace"
    projects: str | None = None  # "users" or "groups"
    queues: list[str] | None = None
    start: int | None = None  # of the window, from the first arrival
    end: int | None = None
    load: float = 1
    annotations: Path | None = None
    images: Path | None = None

    @property
    def are_for_jobs(self) -> bool:
        return bool(self.processors_per_vm or self.projects or self.queues or self.memory == "trace")


def _names(value: object) -> list[str]:
    given = value if isinstance(value, list) else str(value).split(",")
    return [name.strip() for name in list_of(values.text, longest=1000)(given)]


def _mix(value: object) -> object:
    pairs = (part.partition("=") for part in str(value).split(","))
    return _SHARES(value if isinstance(value, dict) else {kind: share or 1 for kind, _, share in pairs})


_SHARES = record(dict.fromkeys(("best_effort", "reservation", "immediate", "deadline"), values.number()))
RECIPE: dict[str, Check] = {
    "leases": values.whole_number(1, 10_000_000),
    "load": values.number(0.001, 1000),
    "mix": _mix,
    "duration": values.duration(most=365 * 86400),
    "most_vms": values.whole_number(1, 1_000_000),
    "notice": values.duration(least=0),
    "projects": values.whole_number(1, 10_000),
    "bid": values.number(0, 1_000_000),
    "seed": values.whole_number(),
}
_seconds = values.duration(least=0, most=values.LATEST_TIME)
KEYS: dict[str, Check] = {
    "files": lambda value: list_of(values.path, longest=1000)([value] if isinstance(value, str) else value),
    "format": values.choice(FORMATS),
    "columns": _names,
    "processors_per_vm": values.whole_number(1, 1_000_000),
    "memory": lambda value: "trace" if str(value).strip().lower() == "trace" else values.size()(value),
    "projects": values.choice(["users", "groups"]),
    "queues": _names,
    "start": _seconds,
    "end": _seconds,
    "load": values.number(0.001, 1000),
    "annotations": values.path,
    "images": values.path,
    "generate": record(RECIPE),
}
