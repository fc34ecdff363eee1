"""The `workload` section of the configuration: which files, and how they are read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

from haizead.formats import values
from haizead.formats.sections import check_of, checks_of, keys_of
from haizead.formats.validation import list_of, quoted, record

FORMATS = ("swf", "gwf", "sacct", "sacct-json", "batsim", "csv", "jsonl", "lwf")

_SHARES = record(dict.fromkeys(("best_effort", "reservation", "immediate", "deadline"), values.number()))
_seconds = values.duration(least=0, most=values.LATEST_TIME)


def _names(value: object) -> list[str]:
    given = value if isinstance(value, list) else str(value).split(",")
    return [name.strip() for name in list_of(values.text, longest=1000)(given)]


def _choices(value: object) -> dict[str, str]:
    """A mapping of fields to headings, or what --column takes."""
    if isinstance(value, dict):
        value = [f"{field}={'' if heading is None else heading}" for field, heading in value.items()]
    choices: dict[str, str] = {}
    for pair in list_of(values.text, longest=1000)(value if isinstance(value, list) else [value]):
        field, sign, heading = (part.strip() for part in pair.partition("="))
        if not sign or not field:
            raise ValueError(f"must be FIELD=HEADING, such as duration=Length, not {quoted(pair)}")
        if choices.setdefault(field.lower(), heading) != heading:
            raise ValueError(f"{field} is given twice")
    return choices


def _mix(value: object) -> object:
    pairs = (part.partition("=") for part in str(value).split(","))
    return _SHARES(value if isinstance(value, dict) else {kind: share or 1 for kind, _, share in pairs})


def _files(value: object) -> object:
    return list_of(values.path, longest=1000)([value] if isinstance(value, str) else value)


def _memory(value: object) -> object:
    return "trace" if str(value).strip().lower() == "trace" else values.size()(value)


class Recipe(NamedTuple):
    """For a synthetic workload. What is None depends on the site, or on the trace that it goes with."""

    leases: Annotated[int, values.whole_number(1, 10_000_000)] = 1000
    load: Annotated[float | None, values.number(0.001, 1000)] = None
    mix: Annotated[Mapping[str, float] | None, _mix] = None
    duration: Annotated[int, values.duration(most=365 * 86400)] = 3600
    most_vms: Annotated[int | None, values.whole_number(1, 1_000_000)] = None
    notice: Annotated[int, values.duration(least=0)] = 86400
    projects: Annotated[int | None, values.whole_number(1, 10_000)] = None
    bid: Annotated[float | None, values.number(0, 1_000_000)] = None
    seed: Annotated[int, values.whole_number()] = 0


class Failures(NamedTuple):
    """Of each host."""

    mtbf: Annotated[int, values.duration(least=60)]  # the mean time for which it is up
    repair: Annotated[int, values.duration()]


class Options(NamedTuple):
    files: Annotated[tuple[Path, ...], _files] = ()
    format: Annotated[str | None, values.choice(FORMATS)] = None
    columns: Annotated[Sequence[str], _names] = ()  # of a table with no header line
    column: Annotated[Mapping[str, str] | None, _choices] = None  # the heading of each field that the user has chosen
    sheet: Annotated[str | None, values.word] = None
    processors_per_vm: Annotated[int | None, values.whole_number(1, 1_000_000)] = None
    memory: Annotated[int | str | None, _memory] = None  # of every VM, or "trace"
    projects: Annotated[str | None, values.choice(["users", "groups"])] = None
    users: Annotated[bool | None, values.boolean] = None  # leases keep their jobs' users; by default, to predict
    queues: Annotated[Sequence[str], _names] = ()
    start: Annotated[int | None, _seconds] = None  # of the window, from the first arrival
    end: Annotated[int | None, _seconds] = None
    load: Annotated[float, values.number(0.001, 1000)] = 1
    annotations: Annotated[Path | None, values.path] = None
    images: Annotated[Path | None, values.path] = None
    warmup: Annotated[int | None, _seconds] = None
    failures: Annotated[Failures | None, check_of(keys_of(Failures))] = None
    generate: Annotated[Recipe | None, record(checks_of(Recipe))] = None

    @property
    def are_for_jobs(self) -> bool:
        return bool(self.processors_per_vm or self.projects or self.queues or self.memory == "trace")
