"""What every workload reader produces."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from haizea.common.fields import FIELDS
from haizead.contract.lease_view import image_view, setup_view
from haizead.contract.request import request_fields, request_of
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.hosts import HostEntry
from haizead.formats.rules import rules_view
from haizead.formats.validation import record, validate
from haizead.model.request import Request
from haizead.model.resources import DEFAULT_VM, Resources, in_user_units, resources_of

Arrival: TypeAlias = tuple[int, Request]

_time = values.duration(least=0, most=values.LATEST_TIME)
_ENTRY = record(request_fields(_time) | {"arrival": _time, "runtime": values.duration()}, required=["duration"])
_AS_THEY_ARE = ("duration", "runtime", "deadline", *sorted(FIELDS.keys() - {"name", "project"}))


@dataclass
class Workload:
    arrivals: list[Arrival] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    hosts: int | None = None  # the size of site that the file names
    site: tuple[HostEntry, ...] = ()  # or the site itself
    needs_site: bool = False  # its sizes only make sense on the site that it was recorded on
    is_log: bool = False  # of a batch system's jobs
    is_original: bool = False  # in LWF
    has_dates: bool = False  # its times are seconds since 1970
    host_size: Resources = DEFAULT_VM  # holds any one VM of a job
    warnings: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list, compare=False)  # a sentence for each table, on those taken
    paths: list[Path] = field(default_factory=list, compare=False)  # that it was read from

    def add(self, other: "Workload") -> None:
        self.arrivals += other.arrivals
        self.skipped += other.skipped
        self.warnings += other.warnings
        self.columns += other.columns
        self.paths += other.paths
        if not self.hosts and not self.site:
            self.hosts, self.site = other.hosts, other.site
        self.needs_site |= other.needs_site and bool(other.arrivals)
        self.is_original |= other.is_original
        self.host_size = resources_of(Counter(dict(self.host_size)) | Counter(dict(other.host_size)))


def arrival_of(content: object) -> Arrival:
    """From a request's fields with its `arrival` and `runtime`."""
    fields = validate(_ENTRY, content)
    arrival, request = fields.get("arrival", 0), request_of(fields)
    if request.start is not None and request.start < arrival:
        raise InputError(f"start: {request.start} is in the past at the arrival, {arrival}")
    if request.deadline is not None and request.deadline < arrival:
        raise InputError(f"deadline: {request.deadline} is in the past at the arrival, {arrival}")
    return arrival, request


def entry_of(arrival: Arrival) -> dict[str, Any]:
    """What `arrival_of` would make it from, without defaults."""
    time, request = arrival
    groups: list[dict[str, Any]] = [
        {"vms": vms} | ({} if amounts == DEFAULT_VM else {"resources": in_user_units(amounts)})
        for vms, amounts in request.groups
    ]
    for group, setup in zip(groups, request.setups or (), strict=False):
        group |= setup_view(setup) | ({} if setup.user_data is None else {"user_data": setup.user_data})
    entry: dict[str, Any] = {"name": request.name or None, "arrival": time}
    entry |= {"groups": groups} if request.written_as_groups else groups[0]
    entry |= {
        "start": "now" if request.kind == "immediate" else request.start,
        "preemptible": False if request.kind in ("best-effort", "deadline") and not request.preemptible else None,
        "project": None if request.project == "default" else request.project,
        "image": (image := request.only_image()) and image_view(image),
    }
    entry |= {name: getattr(request, name) for name in _AS_THEY_ARE} | rules_view(request.rules)
    return {name: value for name, value in entry.items() if value is not None}


def moved(arrival: Arrival, time: int) -> Arrival:
    """Its start and deadline move with it."""
    by, request = time - arrival[0], arrival[1]
    if request.start is not None:
        request = request._replace(start=request.start + by)
    return time, request if request.deadline is None else request._replace(deadline=request.deadline + by)
