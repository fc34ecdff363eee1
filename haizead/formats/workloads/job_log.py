"""A table of jobs that have run, such as Slurm's sacct exports."""

import re
from collections.abc import Callable
from math import ceil
from pathlib import Path
from typing import TypeVar

from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.lines import at_line
from haizead.formats.workloads.cells import CellParser, is_unknown
from haizead.formats.workloads.jobs import JobConverter, JobDetails
from haizead.formats.workloads.options import Options
from haizead.formats.workloads.table import Header, Row, header_for, rows
from haizead.formats.workloads.workload import Workload

T = TypeVar("T")

# The normalized names of the columns that may hold each fact, the best first.
SOURCES = {
    "id": ("jobid", "jobidraw", "jobnumber", "job", "id", "name"),
    "submit": ("submit", "submittime", "submissiontime", "subtime", "submitted", "arrival", "arrivaltime"),
    "run time": ("elapsedraw", "elapsed", "runtime", "executiontime", "duration"),
    "start": ("start", "starttime", "startingtime"),
    "end": ("end", "endtime", "finishtime"),
    "limit": ("timelimit", "timelimitraw", "reqtime", "requestedtime", "walltime"),
    "nodes": ("nnodes", "allocnodes", "reqnodes", "nodes", "requestednumberofresources", "vms"),
    "processors": ("reqnprocs", "nprocs", "nproc", "ncpus", "alloccpus", "reqcpus", "processors", "cpus", "cores"),
    "memory": ("reqmem", "reqmemory"),
    "user": ("user", "userid", "uid"),
    "group": ("account", "project", "group", "groupid", "gid"),
    "queue": ("partition", "queue", "queueid"),
}
COLUMNS = frozenset(name for names in SOURCES.values() for name in names)


def is_slurms(header: Header) -> bool:
    return "submit" in header.names and not {"jobid", "jobidraw", "elapsed", "nnodes"}.isdisjoint(header.names)


def read_sacct(path: Path, options: Options) -> Workload:
    return read_jobs(path, options, header_for(path, COLUMNS, options.columns, "JobID,Submit,Elapsed,NNodes"))


def read_jobs(path: Path, options: Options, header: Header) -> Workload:
    log = _Log(options, header, CellParser(path, header.separator))
    if missing := log.missing():
        advice = f"a column for the {missing}, such as {' or '.join(SOURCES[missing][:2])}"
        raise InputError(f"{path}, line {header.line or 1}: a table of jobs needs {advice}")
    for number, row in rows(path, header, COLUMNS, log.jobs.workload.warnings):
        with at_line(path, number):
            log.add(row)
    workload = log.jobs.finish()
    log.cells.finish(workload)
    unused = [
        label[:40] for label, name in zip(header.labels, header.names, strict=True) if name and name not in COLUMNS
    ]
    if unused and not is_slurms(header):
        workload.warnings.append(f"{path}: read as a log of jobs, without the columns {', '.join(unused[:30])}")
    return workload


class _Log:
    def __init__(self, options: Options, header: Header, cells: CellParser) -> None:
        self.jobs, self.cells = JobConverter(options), cells
        self._options = options
        self._labels = dict(zip(header.names, header.labels, strict=True))
        self._sources = {fact: [name for name in names if name in self._labels] for fact, names in SOURCES.items()}
        self._by_node = bool(self._sources["nodes"]) and not options.processors_per_vm
        self._is_slurms = is_slurms(header)
        self._ids: set[str] = set()

    def missing(self) -> str | None:
        sources, options = self._sources, self._options
        needed = ["submit", "nodes" if self._by_node else "processors"]
        needed += ["run time"] * (not (sources["start"] and sources["end"])) + ["queue"] * bool(options.queues)
        needed += [options.projects.removesuffix("s")] if options.projects else []
        return next((fact for fact in [*needed, *["memory"] * (options.memory == "trace")] if not sources[fact]), None)

    def add(self, cells: Row) -> None:
        row = {name: cell for name, cell in cells.items() if not is_unknown(cell)}
        name, skipped = self._text(row, "id") or str(len(self._ids) + 1), self.jobs.workload.skipped
        job, _, step = name.partition(".")
        is_cut = not step and self._is_slurms and name.endswith("+")
        if is_cut and not self._sources["limit"]:
            raise InputError(f"the id {name} is cut, so a step would pass for a job; export with sacct --parsable2")
        is_cut_step = is_cut and cells.keys().isdisjoint(SOURCES["limit"])  # a job has at least UNLIMITED there
        if is_cut_step or (step and (self._is_slurms or (job in self._ids and step.isdigit()))):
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
            details = JobDetails(memory or 0, *(self._text(row, fact) for fact in ("user", "group", "queue")))
        limit = (self._read(row, "limit", self._span) or 0) * (
            60 if row.keys() & SOURCES["limit"] == {"timelimitraw"} else 1
        )
        self.jobs.add_checked(name, submit, self._runtime(row), nodes if self._by_node else processors, limit, details)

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
                if found := parse(row[name]):
                    break
            except ValueError as error:
                raise InputError(f"{self._labels[name]}: {error}") from None
        return found

    def _span(self, cell: str) -> int:
        """Slurm leaves out hours that are zero."""
        is_short = self._is_slurms and re.fullmatch(r"([0-9]+-)?([0-9]{2}:[0-9]{2})", cell)
        return self.cells.seconds(f"{is_short[1] or ''}00:{is_short[2]}" if is_short else cell)

    def _count(self, cell: str) -> int:
        """Slurm writes 2048 as 2K."""
        amount: float = values.number()(self.cells.number(cell.upper().removesuffix("K")))
        return ceil(amount * (1024 if cell[-1] in "Kk" else 1))

    def _memory(self, cell: str, is_slurm: bool, nodes: int, processors: int) -> float:
        """MiB for the whole job. Slurm's may be for each node or CPU; the archives' is KiB for each processor."""
        if not is_slurm:
            return float(values.number()(self.cells.number(cell)) * processors / 1024)
        times = {"n": max(1, nodes), "c": max(1, processors)}.get(cell[-1].lower(), 1)
        return float(values.size(0)(cell.rstrip("ncNC?")) * times)
