"""CSV with named columns: a request in each row or, if the columns say so, a log of jobs."""

from pathlib import Path
from typing import Any

from haizea._fields import FIELDS
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.lines import at_line
from haizead.formats.validation import suggestion
from haizead.formats.workloads import job_log
from haizead.formats.workloads.cells import CellParser, is_unknown
from haizead.formats.workloads.options import Options
from haizead.formats.workloads.table import Header, Row, header_for, normalized_name, rows
from haizead.formats.workloads.workload import Workload, arrival_of
from haizead.model.resources import BANDWIDTHS

_FIRST = ("name", "arrival", "start", "deadline", "duration", "runtime", "vms", "preemptible", "project", "bid")
_OTHERS = [name for name, field in FIELDS.items() if field.has_column and name not in _FIRST]
COLUMNS = (*_FIRST, *_OTHERS, "image", "image_size")
RESOURCES = ("cpu", "memory", "disk", "gpu", *BANDWIDTHS)
OTHER_RESOURCE = "resources."

_TEXTS = ("image", *(name for name, field in FIELDS.items() if field.kind not in ("number", "flag")))
_MEANINGS = (
    dict.fromkeys(job_log.SOURCES["id"], "name")
    | dict.fromkeys(job_log.SOURCES["submit"], "arrival")
    | dict.fromkeys((*job_log.SOURCES["nodes"], "processors", "nprocs"), "vms")
    | {"starttime": "start", "end": "end", "endtime": "end"}
    | {"cpus": "cpu", "cores": "cpu", "mem": "memory", "gpus": "gpu"}
    | {normalized_name(name): name for name in (*COLUMNS, *RESOURCES)}
)


def read_csv(path: Path, options: Options) -> Workload:
    header = header_for(path, _MEANINGS.keys() | job_log.COLUMNS, options.columns, "name,arrival,vms,duration")
    names, sources = set(header.names), job_log.SOURCES
    has_run = names & {*sources["limit"]} or ("duration" not in names and names & {*sources["run time"]})
    if has_run or (names & {*sources["end"]} and names & {"jobid", "jobidraw"}):
        return job_log.read_jobs(path, options, header)
    workload, cells = Workload(), CellParser(path, header.separator)
    meanings = _meanings(path, header, workload.warnings)
    for number, row in rows(path, header, meanings, workload.warnings):
        with at_line(path, number):
            fields = _fields({meanings[name]: cell for name, cell in row.items()}, cells)
            if 0 in (fields.get("runtime"), fields.get("vms")):
                workload.skipped["no run time" if fields.get("runtime") == 0 else "no processors"] += 1
            else:
                workload.arrivals.append(arrival_of(fields))
    cells.finish(workload)
    return workload


def _meanings(path: Path, header: Header, warnings: list[str]) -> dict[str, str]:
    meanings: dict[str, str] = {}
    for name, label in zip(header.names, header.labels, strict=True):
        meaning = label.lower() if label.lower().startswith(OTHER_RESOURCE) else _MEANINGS.get(name)
        if meaning in meanings.values():
            raise InputError(f"{path}, line {header.line}: two columns give the {meaning}")
        if meaning:
            meanings[name] = meaning
        elif name:
            advice = suggestion(label.lower(), (*COLUMNS, *RESOURCES))
            warnings.append(f"{path}: the column {label[:40]!r} is ignored; {advice}")
    if {"duration", "end"}.isdisjoint(meanings.values()):
        raise InputError(f"{path}, line {header.line}: no column is named duration")
    return meanings


def _fields(row: Row, cells: CellParser) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, cell in row.items():
        try:
            if name in ("name", "vms") or not is_unknown(cell):
                fields[name] = _value(name, cell, cells)
        except ValueError as error:
            raise InputError(f"{name}: {error}") from None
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
    return fields


def _value(name: str, cell: str, cells: CellParser) -> object:
    if name in _TEXTS:  # we write text that a spreadsheet would take for a formula behind an apostrophe
        return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell
    if name in ("arrival", "start", "end", "deadline"):
        return "now" if cell.lower() == "now" else cells.moment(cell)
    if name in ("duration", "runtime"):
        return cells.seconds(cell)
    if name == "vms":
        return 0 if is_unknown(cell) else values.whole_number()(cells.number(cell))
    return cells.number(cell)
