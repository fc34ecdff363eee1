"""Writes a workload in another format."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

from haizea.common.csv_text import write_csv
from haizead.formats.original.writing import write_lwf
from haizead.model import hostnames
from haizead.model.resources import DEFAULT_VM, in_user_units
from haizead.model.rules import Rules
from haizead.workloads.cells import escaped
from haizead.workloads.entries import ENTRY_FIELDS, entry_of
from haizead.workloads.lease_table import COLUMNS, RESOURCES
from haizead.workloads.table import OTHER_RESOURCE
from haizead.workloads.workload import Workload

_IN_SWF = {"name", "project", "arrival", "duration", "runtime", "vms"}
_IN_LWF = _IN_SWF | {"resources", "groups", "start", "deadline", "preemptible", "image", "bid"}
_NOT_IN_TABLES = {*ENTRY_FIELDS} - {*COLUMNS, "resources"}
CANNOT_HOLD = {
    "jsonl": set[str](),
    "csv": _NOT_IN_TABLES,
    "lwf": {*ENTRY_FIELDS} - _IN_LWF,
    "swf": {*ENTRY_FIELDS} - _IN_SWF,
}


def write_workload(workload: Workload, kind: str, file: TextIO) -> Counter[str]:
    """Returns how many leases have lost each field."""
    lost: Counter[str] = Counter()

    def entries() -> Iterator[dict[str, Any]]:
        for entry in map(entry_of, workload.arrivals):
            lost.update(entry.keys() & CANNOT_HOLD[kind])
            if kind != "jsonl":
                lost.update(_own_fields(entry))
            if kind == "swf":  # it has numbers for both
                lost.update(name for name in ("name", "project") if not entry.get(name, "0").isdigit())
            yield entry

    if kind == "jsonl":
        file.writelines(json.dumps(entry) + "\n" for entry in entries())
    elif kind == "csv":
        table = list(map(_row, entries()))
        used = {name for row in table for name in row} | {"duration"}
        columns = [name for name in COLUMNS if name in used]
        columns += sorted(used - set(columns) - _NOT_IN_TABLES)
        usual = in_user_units(DEFAULT_VM)  # an empty cell would get a warning
        write_csv(
            file, [columns, *([_as_text(row.get(name, usual.get(name, ""))) for name in columns] for row in table)]
        )
    elif kind == "swf":
        swf = SwfWriter(file, workload.hosts)
        for entry in entries():
            swf.add(entry, entry["arrival"], -1, entry.get("runtime", entry["duration"]), status=-1)
    else:
        site = [(len(hostnames.expand(entry.names)), entry.resources) for entry in workload.site]
        hosts = site or ([(workload.hosts, workload.host_size)] if workload.hosts else [])
        write_lwf(file, entries(), [(count, in_user_units(size)) for count, size in hosts])
    return lost


class SwfWriter:
    def __init__(self, file: TextIO, hosts: int | None) -> None:
        self._file = file
        self._count = 0
        self._users: dict[str, int] = {"default": -1}
        file.write("; Version: 2.2\n; Note: a processor is a VM, and a user is a project\n")
        if hosts:
            file.write(f"; MaxProcs: {hosts}\n")

    def add(self, lease: dict[str, Any], arrival: int, wait: int, runtime: int, status: int) -> None:
        self._count += 1
        name, vms = lease.get("name", ""), lease["vms"] if "vms" in lease else _total_vms(lease)
        user = self._users.setdefault(lease.get("project", "default"), len(self._users))
        number = name if name.isascii() and name.isdigit() else self._count
        fields = number, arrival, wait, runtime, vms, -1, -1, vms, lease["duration"], -1, status, user, *[-1] * 6
        print(*fields, file=self._file)


def _own_fields(entry: dict[str, Any]) -> list[str]:
    """What its groups have of their own. An image that all of them have is the lease's too."""
    names: tuple[str, ...] = ("name", "user_data") if "image" in entry else ("name", "image", "user_data")
    names = (*names, "input_hosts", *Rules._fields)
    return [f"groups[].{name}" for name in names if any(name in group for group in entry.get("groups", ()))]


def _as_text(cell: object) -> object:
    return escaped(cell) if isinstance(cell, str) else cell


def _total_vms(entry: dict[str, Any]) -> int:
    return sum(group["vms"] for group in entry["groups"])


def _row(entry: dict[str, Any]) -> dict[str, Any]:
    row: dict[str, Any] = entry | ({"vms": _total_vms(entry)} if "groups" in entry else {})
    if "image" in row:
        row["image"], row["image_size"] = entry["image"]["id"], entry["image"]["size"]
    amounts = row.pop("resources", {})
    return row | {name if name in RESOURCES else OTHER_RESOURCE + name: amount for name, amount in amounts.items()}
