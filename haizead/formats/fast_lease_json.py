"""The JSON of a lease's view, written directly for the leases that a trace is mostly made of."""

import json
from functools import lru_cache
from json.encoder import encode_basestring_ascii as quoted
from typing import Final

from haizead.model.endings import POWERED_OFF, RAN_OUT
from haizead.model.hostnames import HostNames
from haizead.model.identities import name_of
from haizead.model.lease import Lease
from haizead.model.request import Request
from haizead.model.resources import Resources, in_user_units

_FIRST_EXTRA: Final = 8  # of the fields of a request
_NO_EXTRAS = Request("best-effort", (), 0)[_FIRST_EXTRA:]


class FastLeaseEncoder:
    """Quicker than `LeaseViewer` and `json`. A property test holds the two ways to the same text."""

    def __init__(self, names: HostNames, origin: int) -> None:
        self._host_list = names.format
        self._origin = origin

    def line_of(self, lease: Lease) -> str:
        """Empty unless the lease is best-effort, asked for nothing special, and did its work in one undisturbed run."""
        if not _is_one_undisturbed_run(lease):
            return ""
        kind, groups, duration, name, runtime, preemptible, _, project = lease.request[:_FIRST_EXTRA]
        run, origin = lease.runs[0], self._origin
        assert run.ended is not None
        _, hosts, vms_each, _ = run.booking.placement[0]
        period = f'"start": {run.start - origin}, "end": {run.ended - origin}'
        planned = "" if run.ended == run.end else f', "planned_end": {run.end - origin}'
        rest = ""
        if runtime is not None:
            rest = f', "runtime": {runtime}' if runtime <= duration else f', "runtime": {duration}, "cut_short": true'
        if user := lease.request.user:
            rest += f', "user": {quoted(name_of(user))}'
        if lease.first_expected_start is not None:
            rest += f', "first_expected_start": {lease.first_expected_start - origin}'
        return (
            f'{{"id": {lease.id}, "name": {quoted(name)}, "project": {quoted(project)}, "kind": "{kind}", '
            f'"state": "done", "reason": "{lease.reason}", "at_risk": false, "submitted": {lease.submitted - origin}, '
            f'"vms": {lease.demand.vms}, "resources": {_resources(groups[0][1])}, "duration": {duration}, '
            f'"preemptible": {"true" if preemptible else "false"}, {period}, "reservations": [{{"type": "vm", '
            f'"state": "done", {period}, "hosts": {{"{self._host_list(hosts)}": {vms_each}}}{planned}}}]{rest}}}\n'
        )


def _is_one_undisturbed_run(lease: Lease) -> bool:
    request = lease.request
    if lease.state != "done" or request.kind != "best-effort":
        return False
    if request[_FIRST_EXTRA:] != _NO_EXTRAS and request._replace(user="")[_FIRST_EXTRA:] != _NO_EXTRAS:
        return False
    if lease.reason not in (POWERED_OFF, RAN_OUT):
        return False
    if len(lease.runs) != 1 or lease.late_by or lease.pace or lease.price is not None:
        return False
    run = lease.runs[0]
    return (
        run.booking.start == run.occupied == run.up == run.started == run.start
        and run.vacated == run.ended
        and len(run.booking.placement) == 1
        and not (run.steps or run.blocker or run.lost)
    )


@lru_cache(maxsize=1024)
def _resources(resources: Resources) -> str:
    return json.dumps(in_user_units(resources))
