"""Leases as stored: JSON that names hosts and resources, so that it outlives changes to the site.

These keys are a stored format. One that is added must be optional on reading, and none may change its meaning.
"""

import json
from dataclasses import asdict
from functools import lru_cache
from itertools import starmap
from typing import Any

from haizead.manager import StoredState
from haizead.model import hostnames
from haizead.model.booking import Booking, Placement, Share
from haizead.model.disks import DiskGroup, DiskSet
from haizead.model.lease import Change, Lease, Pace, Receipt, Setback
from haizead.model.outage import Outage, Window
from haizead.model.request import GroupSetup, Image, Repeat, Request
from haizead.model.resources import Group, resources_of
from haizead.model.rules import Rules
from haizead.model.run import Device, Run, RunUp, Step
from haizead.model.site import Demand, Site

Record = dict[str, Any]

_LEASE_FIELDS = (
    "id", "submitted", "work", "work_left", "state", "reason", "first_expected_start", "earliest_start", "late_by",
    "price", "surcharge", "outcome", "series", "warned_of", "hindrance", "disks_key", "charge", "checked_in",
)  # fmt: skip
# Left out if empty.
_RARE_FIELDS = "changes", "receipts", "disks_left", "further_cost", "peak_price", "excused", "skipped"
_RUN_FIELDS = (
    "start", "end", "phase", "resumes", "ending", "blocker",
    "occupied", "up", "started", "ended", "vacated", "lost", "failures", "network",
)  # fmt: skip
_STEP_FIELDS = ("kind", "start", "end", "began", "ended", "failed")


class Codec:
    def __init__(self, site: Site) -> None:
        self._site = site
        # The occurrences of a series have most of their hosts in common.
        self._read_hosts = lru_cache(maxsize=256)(lambda hostlist: site.names.add(hostnames.expand(hostlist)))
        self._host_list = lru_cache(maxsize=256)(site.names.format)

    def encode(self, lease: Lease) -> str:
        record = _fields(lease, _LEASE_FIELDS)
        record["request"] = _request(lease.request, lease.settled)
        if lease.original:
            record["original"] = _request(lease.original, lease.settled)
        record |= {name: value for name in _RARE_FIELDS if (value := getattr(lease, name))}
        if lease.pace:
            record["pace"] = asdict(lease.pace)
        if setback := lease.setback:
            record["setback"] = self._host_list(setback.hosts) if setback.hosts else "", setback.times, setback.what
        record["history"] = lease.history
        record["runs"] = [self._run(run) for run in lease.runs]
        record["later_runs"] = [self._run(run) for run in lease.later_runs]
        record["saved"] = self._placement(lease.saved)
        if lease.future_booking:
            record["future_booking"] = self._booking(lease.future_booking)
        return json.dumps(record, separators=(",", ":"))

    def decode(self, text: str) -> Lease:
        record = json.loads(text)
        request = _read_request(record["request"])
        holder = record["id"], (demand := self._site.demand_of(request))
        runs = tuple(self._read_run(run, *holder) for run in record["runs"])
        kept = record.get("future_booking")
        return Lease(
            request=request,
            demand=demand,
            history=tuple((time, state) for time, state in record["history"]),
            runs=runs,
            run=runs[-1] if runs and runs[-1].phase != "over" else None,
            later_runs=tuple(self._read_run(run, *holder) for run in record["later_runs"]),
            future_booking=kept and self._read_booking(kept, *holder),
            saved=self._read_placement(record["saved"]),
            original=_read_request(record["original"]) if "original" in record else None,
            changes=tuple(Change(*change) for change in record.get("changes", ())),
            receipts=tuple(Receipt(*receipt) for receipt in record.get("receipts", ())),
            pace=Pace(**record["pace"]) if "pace" in record else None,
            setback=self._read_setback(*record["setback"]) if "setback" in record else None,
            disks_left=record.get("disks_left", 0),
            further_cost=record.get("further_cost", 0),
            peak_price=record.get("peak_price", 0),
            excused=record.get("excused", 0),
            skipped=tuple(map(tuple, record.get("skipped", ()))),
            **_present(record, _LEASE_FIELDS),
        )

    def encode_memory(self, memory: StoredState) -> dict[str, str]:
        copies = [(*image, self._site.names.format(hosts)) for image, hosts in memory.copies]
        drains = [(self._site.names.format(hosts), start, end) for hosts, start, end in memory.drains]
        set_aside = [(self._site.names.format(host), reason) for host, reason in memory.set_aside]
        record = memory._asdict() | {"copies": copies, "drains": drains, "set_aside": set_aside}
        record["windows"] = [(key, self._site.names.format(hosts), *rest) for key, hosts, *rest in memory.windows]
        del record["kept_disks"], record["spent"]  # each set is a record of its own, and the uses say what is spent
        return {key: json.dumps(value) for key, value in record.items()}

    def decode_memory(self, texts: dict[str, str]) -> StoredState:
        record = {key: json.loads(text) for key, text in texts.items()}
        copies = tuple((Image(name, size), self._read_hosts(hosts)) for name, size, hosts in record.get("copies", ()))
        drains = tuple(Outage(self._read_hosts(hosts), start, end) for hosts, start, end in record.get("drains", ()))
        record |= {"copies": copies, "drains": drains, "recent_bids": tuple(map(tuple, record.get("recent_bids", ())))}
        record["free_networks"] = tuple(record.get("free_networks", ()))
        record["set_aside"] = tuple((self._read_hosts(host), reason) for host, reason in record.get("set_aside", ()))
        record["windows"] = tuple(
            Window(key, self._read_hosts(on), *rest) for key, on, *rest in record.get("windows", ())
        )
        return StoredState(**_present(record, StoredState._fields))

    def _read_setback(self, hosts: str, times: int, what: str) -> Setback:
        return Setback(self._read_hosts(hosts) if hosts else 0, times, what)

    def _run(self, run: Run) -> Record:
        steps = [
            _fields(step, _STEP_FIELDS)
            | {"placement": self._placement(step.placement), "source": self._placement(step.source)}
            for step in run.steps
        ]
        rare = {
            name: getattr(run, name)
            for name in ("places", "devices", "for_own_project", "run_up")
            if getattr(run, name)
        }
        return _fields(run, _RUN_FIELDS) | {"booking": self._booking(run.booking), "steps": steps} | rare

    def _read_run(self, record: Record, lease_id: int, demand: Demand) -> Run:
        read = self._read_placement
        steps = tuple(
            Step(placement=read(step["placement"]), source=read(step["source"]), **_present(step, _STEP_FIELDS))
            for step in record["steps"]
        )
        booking = self._read_booking(record["booking"], lease_id, demand)
        places, devices = tuple(map(tuple, record.get("places", ()))), tuple(starmap(Device, record.get("devices", ())))
        fields = _present(record, (*_RUN_FIELDS, "for_own_project"))
        run_up = RunUp(*record["run_up"]) if "run_up" in record else None
        return Run(booking, steps=steps, places=places, devices=devices, run_up=run_up, **fields)

    def _booking(self, booking: Booking) -> Record:
        return _fields(booking, ("start", "end", "pinned")) | {"placement": self._placement(booking.placement)}

    def _read_booking(self, record: Record, lease_id: int, demand: Demand) -> Booking:
        placement = self._read_placement(record["placement"])
        return Booking(lease_id, record["start"], record["end"], demand, placement, record["pinned"])

    def _placement(self, placement: Placement) -> list[tuple[Any, ...]]:
        name = self._host_list
        return [(group, name(hosts), vms, *[name(source)] * bool(source)) for group, hosts, vms, source in placement]

    def _read_placement(self, shares: list[tuple[Any, ...]]) -> Placement:
        read = self._read_hosts
        return tuple(Share(group, read(hosts), vms, *map(read, source)) for group, hosts, vms, *source in shares)


def encode_disks(disks: DiskSet) -> str:
    return json.dumps(_fields(disks, DiskSet._fields), separators=(",", ":"))


def decode_disks(record: Record) -> DiskSet:
    groups = tuple(DiskGroup(vms, image and Image(*image), size) for vms, image, size in record["groups"])
    places = {name: tuple(map(tuple, record[name])) for name in ("places", "bound_for")}
    fields: Record = _present(record, DiskSet._fields) | places | {"groups": groups}
    fields |= {name: tuple(record.get(name, ())) for name in ("seats", "used_mib")}
    disks = DiskSet(**fields)
    if any(len(each) not in (0, disks.vms) for each in (*places.values(), disks.seats, disks.used_mib)):
        raise ValueError("it must have a place for each disk, and a disk for each seat")
    return disks


def _request(request: Request, is_settled: bool) -> Record:
    request = request.without_secrets() if is_settled else request
    groups = [{"vms": vms, "resources": dict(resources)} for vms, resources in request.groups]
    record = _fields(request, Request._fields) | {"groups": groups}
    if request.setups:
        record["setups"] = [_fields(setup, GroupSetup._fields) for setup in request.setups]
    return record


def _read_request(asked: Record) -> Request:
    asked["groups"] = tuple(Group(group["vms"], resources_of(group["resources"])) for group in asked["groups"])
    if "image" in asked:
        asked["image"] = Image(*asked["image"])
    if "repeat" in asked:
        asked["repeat"] = (repeat := Repeat(*asked["repeat"]))._replace(left_out=tuple(repeat.left_out))
    if "rules" in asked:
        asked["rules"] = _read_rules(asked["rules"])
    asked |= {name: tuple(asked[name]) for name in ("disk_sizes", "seats") if name in asked}
    if "tags" in asked:
        asked["tags"] = tuple(map(tuple, asked["tags"]))
    if "seats" in asked and [len(asked["seats"])] != [group.vms for group in asked["groups"]]:
        raise ValueError("seats must have an entry for each VM")
    if "setups" in asked:
        if len(asked["setups"]) != len(asked["groups"]):
            raise ValueError("setups must have an entry for each group")
        asked["setups"] = tuple(map(_read_setup, asked["setups"]))
    return Request(**asked)


def _read_setup(own: Record) -> GroupSetup:
    image, rules = Image(*own["image"]) if "image" in own else None, own.get("rules") and _read_rules(own["rules"])
    return GroupSetup(own.get("name"), image, own.get("user_data"), own.get("input_hosts"), rules)


def _read_rules(row: list[Any]) -> Rules:
    return Rules(tuple((label, tuple(values)) for label, values in row[0]), *row[1:])


def _fields(source: object, names: tuple[str, ...]) -> Record:
    return {name: value for name in names if (value := getattr(source, name)) is not None}


def _present(record: Record, names: tuple[str, ...]) -> Record:
    return {name: record[name] for name in names if name in record}
