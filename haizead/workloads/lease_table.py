"""CSV with named columns: a request in each row or, if the columns say so, a log of jobs."""

import unicodedata
from pathlib import Path
from typing import Any

from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.lines import at_line
from haizead.formats.tables.columns import normalized_name, require_readable
from haizead.formats.validation import suggestion
from haizead.model.resources import BANDWIDTHS
from haizead.workloads import job_log
from haizead.workloads.cells import CellParser, is_no_name, is_unknown, unescaped
from haizead.workloads.entries import arrival_of
from haizead.workloads.options import Options
from haizead.workloads.table import OTHER_RESOURCE, Row, Table
from haizead.workloads.workload import Workload

COLUMNS = (
    "name", "arrival", "start", "deadline", "duration", "runtime", "vms", "preemptible", "project", "bid",
    "input_hosts", "image", "image_size",
)  # fmt: skip
RESOURCES = ("cpu", "memory", "disk", "gpu", *BANDWIDTHS)

_TEXTS = "name", "project", "input_hosts", "image"
_DEFAULTS = {
    "arrival": "it arrives at 0",
    "vms": "it has 1 VM",
    "cpu": "each VM has 1 core",
    "memory": "each VM has 1 GiB",
}
_WHOLE = "memory", "disk", "image_size", *BANDWIDTHS
_MEANINGS = (
    dict.fromkeys(job_log.SOURCES["id"], "name")
    | dict.fromkeys(job_log.SOURCES["submit"], "arrival")
    | dict.fromkeys((*job_log.SOURCES["nodes"], "processors", "nprocs"), "vms")
    | {"starttime": "start", "end": "end", "endtime": "end"}
    | {"cpus": "cpu", "cores": "cpu", "mem": "memory", "gpus": "gpu"}
    | {normalized_name(name): name for name in (*COLUMNS, *RESOURCES)}
)


def read_csv(path: Path, options: Options) -> Workload:
    table = Table(path, _MEANINGS.keys() | job_log.COLUMNS, options, "name,arrival,vms,duration")
    names, sources = set(table.names), job_log.SOURCES
    has_run = names & {*sources["limit"]} or ("duration" not in names and names & {*sources["run time"]})
    if has_run or (names & {*sources["end"]} and names & {"jobid", "jobidraw"}):
        return job_log.read_jobs(table, options)
    workload = Workload()
    meanings = _meanings(table, workload.warnings)
    with_defaults = [meaning for meaning in meanings.values() if meaning in _DEFAULTS]
    has_names_first = meanings.get(table.names[0]) in _TEXTS
    for number, row in table.rows(meanings, has_names_first):
        with at_line(path, number):
            fields = _values({meanings[name]: cell for name, cell in row.items()}, table.cells)
            lacking = [name for name in with_defaults if name not in fields]
            _nest(fields, table.cells)
            if 0 in (fields.get("runtime"), fields.get("vms")):
                workload.skipped["no run time" if fields.get("runtime") == 0 else "no processors"] += 1
                continue
            workload.arrivals.append(arrival_of(fields))
        for name in lacking:
            table.note(number, f"no {name} is given, so {_DEFAULTS[name]}")
    table.finish(workload, meanings)
    return workload


def _meanings(table: Table, warnings: list[str]) -> dict[str, str]:
    meanings: dict[str, str] = {}
    chosen = {_MEANINGS[name] for name in table.chosen if name in _MEANINGS}
    for name, field, label in zip(table.names, table.fields, table.labels, strict=True):
        meaning = field.lower() if field.lower().startswith(OTHER_RESOURCE) else _MEANINGS.get(name)
        if meaning in chosen and name not in table.chosen:
            continue
        if meaning in meanings.values():
            advice = f"choose one with --column {meaning}=HEADING, or by its number"
            raise table.error(f"two columns give the {meaning}; {advice}")
        if meaning:
            meanings[name] = meaning
        elif field:
            advice = suggestion(label.lower(), (*COLUMNS, *RESOURCES))
            warnings.append(f"{table.path}: the column {label[:40]!r} is ignored; {advice}")
    if {"duration", "end"}.isdisjoint(meanings.values()):
        raise table.error("no column is named duration; choose one with --column duration=HEADING")
    return meanings


def _values(row: Row, cells: CellParser) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, cell in row.items():
        try:
            require_readable(cell)
            if name in ("name", "vms") or not (is_no_name if name in _TEXTS else is_unknown)(cell):
                fields[name] = _value(name, cell, cells)
        except ValueError as error:
            raise InputError(f"{name}: {error}") from None
    return fields


def _nest(fields: dict[str, Any], cells: CellParser) -> None:
    """Makes a request's fields of a row's."""
    if "end" in fields:
        if not isinstance(fields.get("start"), int) or fields["end"] <= fields["start"]:
            raise InputError("end: must follow a start that is a time")
        if fields.setdefault("duration", length := fields.pop("end") - fields["start"]) != length:
            raise InputError("end: does not agree with the start and the duration")
    amounts = [name for name in fields if name in RESOURCES or name.startswith(OTHER_RESOURCE)]
    fields["resources"] = {name.removeprefix(OTHER_RESOURCE): fields.pop(name) for name in amounts}
    if fields.keys() & {"image", "image_size"}:
        fields["image"] = {"id": fields.get("image"), "size": fields.pop("image_size", None)}
    if "arrival" not in fields and cells.has_dates:
        raise InputError("arrival: is required where times are dates")


def _value(name: str, cell: str, cells: CellParser) -> object:
    if name == "project":  # macOS writes accents apart, which would make a second project
        return unicodedata.normalize("NFC", unescaped(cell))
    if name in _TEXTS:
        return unescaped(cell)
    if name in ("arrival", "start", "end", "deadline"):
        return "now" if cell.lower() == "now" else cells.moment(cell)
    if name in ("duration", "runtime"):
        return cells.seconds(cell)
    if name == "vms":
        return 0 if is_unknown(cell) else values.whole_number()(cells.number(cell))
    return cells.number(cell, may_be_fraction=name not in _WHOLE)
