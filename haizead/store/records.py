"""Leases as stored: JSON that names hosts and resources, so that it outlives changes to the site.

These keys are a stored format. One that is added must be optional on reading, and none may change its meaning.
"""

import json
from typing import Any

from haizead.model import hostnames
from haizead.model.booking import Booking, Placement, Share
from haizead.model.lease import Lease, Run
from haizead.model.request import Image, Request
from haizead.model.resources import Group, resources_of
from haizead.model.site import Site

Record = dict[str, Any]

_LEASE_FIELDS = ("id", "submitted", "state", "reason", "first_expected_start", "earliest_start", "late_by")
_RUN_FIELDS = ("start", "end", "phase", "occupied", "started", "ended", "vacated", "lost", "failures")


class Codec:
    def __init__(self, site: Site) -> None:
        self._site = site

    def encode(self, lease: Lease) -> str:
        request = lease.request
        record = _fields(lease, _LEASE_FIELDS)
        record["request"] = _fields(request, Request._fields) | {
            "groups": [{"vms": vms, "resources": dict(resources)} for vms, resources in request.groups]
        }
        record["history"] = lease.history
        record["runs"] = [_fields(run, _RUN_FIELDS) | {"booking": self._booking(run.booking)} for run in lease.runs]
        if lease.future_booking:
            record["future_booking"] = self._booking(lease.future_booking)
        return json.dumps(record, separators=(",", ":"))

    def decode(self, text: str) -> Lease:
        record = json.loads(text)
        asked = record["request"]
        asked["groups"] = tuple(Group(group["vms"], resources_of(group["resources"])) for group in asked["groups"])
        if "image" in asked:
            asked["image"] = Image(*asked["image"])
        lease = Lease(
            request=Request(**asked),
            demand=self._site.demand(asked["groups"]),
            history=[(time, state) for time, state in record["history"]],
            **_present(record, _LEASE_FIELDS),
        )
        lease.runs = [
            Run(self._read_booking(run["booking"], lease), **_present(run, _RUN_FIELDS)) for run in record["runs"]
        ]
        if lease.runs and lease.runs[-1].phase != "over":
            lease.run = lease.runs[-1]
        if "future_booking" in record:
            lease.future_booking = self._read_booking(record["future_booking"], lease)
        return lease

    def _booking(self, booking: Booking) -> Record:
        return {"start": booking.start, "end": booking.end, "placement": self._placement(booking.placement)}

    def _read_booking(self, record: Record, lease: Lease) -> Booking:
        return Booking(
            lease.id, record["start"], record["end"], lease.demand, self._read_placement(record["placement"])
        )

    def _placement(self, placement: Placement) -> list[tuple[int, str, int]]:
        return [(group, self._site.names.format(hosts), vms) for group, hosts, vms in placement]

    def _read_placement(self, shares: list[tuple[int, str, int]]) -> Placement:
        return tuple(Share(group, self._site.names.add(hostnames.expand(hosts)), vms) for group, hosts, vms in shares)


def _fields(source: object, names: tuple[str, ...]) -> Record:
    return {name: value for name in names if (value := getattr(source, name)) is not None}


def _present(record: Record, names: tuple[str, ...]) -> Record:
    return {name: record[name] for name in names if name in record}
