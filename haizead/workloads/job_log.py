"""A table of jobs that have run, such as Slurm's sacct exports."""

import re
from collections.abc import Callable
from math import ceil
from pathlib import Path
from typing import TypeVar

from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.lines import at_line
from haizead.formats.tables.columns import require_readable
from haizead.workloads.cells import is_no_name, is_unknown
from haizead.workloads.jobs import JobConverter, JobDetails
from haizead.workloads.options import Options
from haizead.workloads.table import Row, Table
from haizead.workloads.workload import Workload

T = TypeVar("T")

# The normalized names of the columns that may hold each fact, the best first.
SOURCES = {
    "id": ("jobid", "jobidraw", "jobnumber", "job", "id", "name"),
    "submit": ("submit", "submittime", "submissiontime", "subtime", "submitted", "arrival", "arrivaltime"),
    "run time": ("elapsedraw", "elapsed", "runtime", "executiontime", "duration"),
    "start": ("start", "starttime", "startingtime"),
    "end": ("end", "endtime", "finishtime"),
    "limit": ("timelimit", "timelimitraw", "reqtime", "requestedtime", "walltime"),
    "nodes": (
        "nnodes",
        "allocnodes",
        "reqnodes",
        "nodes",
        "requestednumberofresources",
        "requestednumberofprocessors",
        "vms",
    ),
    "processors": ("reqnprocs", "nprocs", "nproc", "ncpus", "alloccpus", "reqcpus", "processors", "cpus", "cores"),
    "memory": ("reqmem", "reqmemory"),
    "user": ("user", "userid", "uid"),
    "group": ("account", "project", "group", "groupid", "gid"),
    "queue": ("partition", "queue", "queueid"),
    "GPUs": ("alloctres", "reqtres", "allocgres", "reqgres", "gpus", "ngpus", "gpu"),
}
COLUMNS = frozenset(name for names in SOURCES.values() for name in names)
_number = values.number()
_HAS_GPUS = re.compile(r"^0*[1-9][0-9.]*$|gpu(?::[^,=]*)?[=:]0*[1-9]")
_NAMED_STEPS = "batch", "extern", "interactive"
_NAMES = frozenset(name for fact in ("id", "user", "group", "queue") for name in SOURCES[fact])


def read_sacct(path: Path, options: Options) -> Workload:
    return read_jobs(Table(path, COLUMNS, options, "JobID,Submit,Elapsed,NNodes"), options)


def read_jobs(table: Table, options: Options) -> Workload:
    log = _Log(options, table)
    if missing := log.missing():
        best = SOURCES[missing][:2]
        advice = f"such as {' or '.join(best)}; choose one with --column {best[0]}=HEADING"
        raise table.error(f"a table of jobs needs a column for the {missing}, {advice}")
    for number, row in table.rows(COLUMNS):
        with at_line(table.path, number):
            log.add(row)
    workload = log.jobs.finish()
    table.finish(workload, log.taken())
    unused = [
        label[:40] for label, name in zip(table.labels, table.names, strict=True) if label and name not in COLUMNS
    ]
    if unused and not log.is_slurms:
        workload.warnings.append(f"{table.path}: read as a log of jobs, without the columns {', '.join(unused[:30])}")
    workload.warnings += log.jobs.warnings_on_gpus(table.path)
    return workload


class _Log:
    def __init__(self, options: Options, table: Table) -> None:
        self.jobs, self.cells = JobConverter(options), table.cells
        self._options = options
        self._labels = dict(zip(table.names, table.labels, strict=True))
        self._sources: dict[str, list[str]] = {}
        for fact, names in SOURCES.items():
            chosen = [name for name in names if name in table.chosen]
            self._sources[fact] = [name for name in chosen or names if name in self._labels]
        self._by_node = bool(self._sources["nodes"]) and not options.processors_per_vm
        self.is_slurms = "submit" in table.names and not {"jobid", "jobidraw", "elapsed", "nnodes"}.isdisjoint(
            table.names
        )
        self._details = [*self._asked_for(), "user"] if options.users else self._asked_for()
        self._ids: set[str] = set()

    def missing(self) -> str | None:
        has_period = self._sources["start"] and self._sources["end"]
        needed = ["submit", self._size()] if has_period else ["submit", self._size(), "run time"]
        return next((fact for fact in [*needed, *self._asked_for()] if not self._sources[fact]), None)

    def taken(self) -> dict[str, str]:
        """What each column that is used gives."""
        length = ["run time"] if self._sources["run time"] else ["start", "end"]
        facts = ["id", "submit", *length, "limit", self._size(), *self._details]
        return {name: fact for fact in facts for name in self._sources[fact]}

    def _size(self) -> str:
        return "nodes" if self._by_node else "processors"

    def _asked_for(self) -> list[str]:
        options = self._options
        is_asked = {"queue": options.queues, "user": options.projects == "users", "group": options.projects == "groups"}
        return [fact for fact, asked in (is_asked | {"memory": options.memory == "trace"}).items() if asked]

    def add(self, cells: Row) -> None:
        row = {name: cell for name, cell in cells.items() if not (is_no_name if name in _NAMES else is_unknown)(cell)}
        name, skipped = self._text(row, "id") or str(len(self._ids) + 1), self.jobs.workload.skipped
        if self._is_a_step(name, cells):
            skipped["a step of a job"] += 1
            return
        self._ids.add(name := re.sub(r"\.0+$", "", name))
        if (submit := self._read(row, "submit", self.cells.moment)) is None:
            skipped["no submit time"] += 1
            return
        nodes, processors = (self._read(row, fact, self._count) or 0 for fact in ("nodes", "processors"))
        details = None
        if self.jobs.needs_details:
            memory = self._read(row, "memory", lambda cell: self._memory(cell, "reqmem" in row, nodes, processors))
            texts = {fact: self._text(row, fact) for fact in self._details if fact != "memory"}
            details = JobDetails(memory or 0, **texts)
        limit = self._read(row, "limit", self._span) or 0
        if row.keys() & SOURCES["limit"] == {"timelimitraw"}:  # which is in minutes
            limit *= 60
        has_gpus = any(_HAS_GPUS.search(row.get(column, "")) for column in self._sources["GPUs"])
        size = nodes if self._by_node else processors
        self.jobs.add_checked(name, submit, self._runtime(row), size, limit, details, has_gpus)

    def _is_a_step(self, name: str, cells: Row) -> bool:
        """An id with a point may also be a job's, as `7.server` is in PBS, or `7.0` once it was saved as a number."""
        job, _, step = name.partition(".")
        if not self.is_slurms:
            return job in self._ids and step.isdigit()
        has_limit = not cells.keys().isdisjoint(SOURCES["limit"])  # a job has at least UNLIMITED there
        if step:
            is_spelled_so = step[0].isdigit() or step.endswith("+")
            return job in self._ids or step in _NAMED_STEPS or (is_spelled_so and not has_limit)
        if name.endswith("+") and not self._sources["limit"]:
            raise InputError(f"the id {name} is cut, so a step would pass for a job; export with sacct --parsable2")
        return name.endswith("+") and not has_limit

    def _runtime(self, row: Row) -> int:
        if (runtime := self._read(row, "run time", self._span)) is not None:
            return runtime
        start, end = (self._read(row, fact, self.cells.moment) for fact in ("start", "end"))
        return 0 if start is None or end is None else end - start

    def _text(self, row: Row, fact: str) -> str:
        return self._read(row, fact, values.text) or ""

    def _read(self, row: Row, fact: str, parse: Callable[[str], T]) -> T | None:
        """From the best column that has it. One that has a 0 gives way to the next."""
        found = None
        for name in filter(row.__contains__, self._sources[fact]):
            try:
                require_readable(row[name])
                if found := parse(row[name]):
                    break
            except ValueError as error:
                raise InputError(f"{self._labels[name]}: {error}") from None
        return found

    def _span(self, cell: str) -> int:
        """Slurm leaves out hours that are zero."""
        is_short = self.is_slurms and re.fullmatch(r"([0-9]+-)?([0-9]{2}:[0-9]{2})", cell)
        return self.cells.seconds(f"{is_short[1] or ''}00:{is_short[2]}" if is_short else cell)

    def _count(self, cell: str) -> int:
        """Slurm writes 2048 as 2K."""
        amount: float = _number(self.cells.number(cell.upper().removesuffix("K")))
        return ceil(amount * (1024 if cell[-1] in "Kk" else 1))

    def _memory(self, cell: str, is_slurm: bool, nodes: int, processors: int) -> float:
        """MiB for the whole job. Slurm's may be for each node or CPU; the archives' is KiB for each processor."""
        if not is_slurm:
            amount = self.cells.number(cell)
            return float(values.size(0)(amount) if amount[-1] in "bB" else _number(amount) / 1024) * processors
        times = {"n": max(1, nodes), "c": max(1, processors)}.get(cell[-1].lower(), 1)
        return float(values.size(0)(cell.rstrip("ncNC?")) * times)
