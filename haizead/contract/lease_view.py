"""A lease as users see it, over XML-RPC and in a simulation's results."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from haizea.common.fields import FIELDS
from haizead.accounting.charges import whole_price
from haizead.formats.rules import rules_view
from haizead.model.booking import Placement, sources_of, vms_by_host
from haizead.model.hostnames import HostNames
from haizead.model.identities import name_of
from haizead.model.lease import Lease
from haizead.model.request import GroupSetup, Image, Repeat
from haizead.model.resources import in_user_units
from haizead.model.risk import full_reason, is_at_risk, overrun
from haizead.model.run import Run, Step

View = dict[str, Any]

_SHOWN_FIELDS = [*(name for name, field in FIELDS.items() if not field.is_secret), "check_in", "heartbeat"]
_resources = lru_cache(maxsize=1024)(in_user_units)


def image_view(image: Image) -> View:
    return {"id": image.name, "size": image.size_mib}


def setup_view(setup: GroupSetup) -> View:
    """Its user data is a secret."""
    view = {"name": setup.name, "image": setup.image and image_view(setup.image), "input_hosts": setup.input_hosts}
    return {key: value for key, value in view.items() if value} | rules_view(setup.rules)


class LeaseViewer:
    def __init__(self, names: HostNames, spell_time: Callable[[int], object]) -> None:
        self._host_list = lru_cache(maxsize=4096)(names.format)
        self._time = spell_time

    def view(self, lease: Lease) -> View:
        request, time = lease.request, self._time
        view: View = {
            "id": lease.id,
            "name": request.name,
            "project": request.project,
            "kind": request.kind,
            "state": lease.state,
            "reason": full_reason(lease),
            "at_risk": is_at_risk(lease),
            "submitted": time(lease.submitted),
            "vms": lease.demand.vms,
        }
        if request.written_as_groups:
            view["groups"] = [{"vms": vms, "resources": _resources(amounts)} for vms, amounts in request.groups]
            for group, setup in zip(view["groups"], request.setups or (), strict=False):
                group |= setup_view(setup)
        else:
            view["resources"] = _resources(request.groups[0].resources)
        view["duration"] = request.duration
        view["preemptible"] = request.preemptible
        steps = [
            step for run in (*lease.runs, *lease.later_runs) for step in self._steps(run, request.written_as_groups)
        ]
        if working := [step for step in steps if step["type"] == "vm"]:
            view["start"], view["end"] = working[0]["start"], working[-1]["end"]
        view["reservations"] = steps
        self._add_request_details(lease, view)
        self._add_outcome(lease, view)
        return view

    def view_with_history(self, lease: Lease) -> View:
        view = self.view(lease) | {"history": [{"time": self._time(at), "state": state} for at, state in lease.history]}
        if lease.changes:
            view["changes"] = [
                {"time": self._time(at), "by": by or None, "what": what} for at, by, what in lease.changes
            ]
        return view

    def _add_request_details(self, lease: Lease, view: View) -> None:
        request = lease.request
        if request.start is not None:
            view["requested_start"] = self._time(request.start)
        if request.end is not None:
            view["requested_end"] = self._time(request.end)
        if request.deadline is not None:
            view["deadline"] = self._time(request.deadline)
        if request.runtime is not None:
            view["runtime"] = min(request.runtime, request.duration)
            if request.runtime > request.duration and lease.state == "done":
                view["cut_short"] = True
        if image := request.only_image():
            view["image"] = image_view(image)
        if request.rules:
            view |= rules_view(request.rules)
        if request.user:
            view["user"] = name_of(request.user)
        if request.seats:
            view["seats"] = [*map(name_of, request.seats)]
        if request.tags:
            view["tags"] = dict(request.tags)
        if request.repeat:
            view |= {"repeat": _repeat_view(request.repeat), "series": lease.series}
        view |= {name: value for name in _SHOWN_FIELDS if (value := getattr(request, name)) is not None}

    def _add_outcome(self, lease: Lease, view: View) -> None:
        if lease.late_by:
            view["late_by"] = lease.late_by
        if lease.pace and lease.settled and lease.runs:
            view["work_done"] = min(lease.pace.work, round(lease.pace.done))
        if lease.excused:
            view["lost_host"] = True
        if lease.price is not None:
            view["price"] = whole_price(lease)
        if lease.surcharge:
            view["surcharge"] = lease.surcharge
        if lease.further_cost:
            view["further_cost"] = lease.further_cost
        if lease.charge is not None:
            view["charge"] = lease.charge
        if lease.checked_in is not None:
            view["checked_in"] = self._time(lease.checked_in)
        if late := overrun(lease):
            view["late_by"] = late
        if lease.earliest_start is not None:
            view["earliest_start"] = self._time(lease.earliest_start)
        if lease.first_expected_start is not None:
            view["first_expected_start"] = self._time(lease.first_expected_start)

    def _steps(self, run: Run, grouped: bool) -> list[View]:
        hosts = self._hosts(run.booking.placement)
        before = [self._turn(run, step) for step in run.steps if step.kind != "suspend"] if run.steps else []
        after = [self._turn(run, step) for step in run.steps if step.kind == "suspend"] if run.steps else []
        if run.phase in ("stopping", "over") and run.occupied is None:
            return before
        if not run.resumes:
            before += self._boot(run, hosts)
        work = [self._work(run, hosts, grouped)] if run.started is not None or run.ended is None else []
        return before + work + after + self._shutdown(run, hosts)

    def _turn(self, run: Run, step: Step) -> View:
        hosts = self._hosts(step.placement or run.booking.placement)
        view = self._step(step.kind, hosts, step.start, step.end, step.began, step.ended)
        if step.source:
            view["from_hosts"] = self._hosts(step.source)
        if step.failed:
            view["failed"] = True
        return view

    def _boot(self, run: Run, hosts: View) -> list[View]:
        up = run.ended if run.up is None else run.up
        if run.start > run.booking.start or (up is not None and run.occupied is not None and up > run.occupied):
            return [self._step("boot", hosts, run.booking.start, run.start, run.occupied, up)]
        return []

    def _work(self, run: Run, hosts: View, grouped: bool) -> View:
        work = self._step("vm", hosts, run.start, run.end, run.started, run.ended)
        if grouped:
            groups, placement = range(len(run.booking.demand.groups)), run.booking.placement
            work["group_hosts"] = [self._hosts(tuple(s for s in placement if s.group == group)) for group in groups]
        if run.booking.demand.readings and (sources := sources_of(run.booking.placement)):
            work["reads_from"] = self._hosts(sources)
        if run.lost:
            work["lost"] = True
        if run.blocker:
            work["preempted_by"] = run.blocker
        return work

    def _shutdown(self, run: Run, hosts: View) -> list[View]:
        end = run.booking.end
        if run.phase not in ("stopping", "over"):
            planned = run.ending != "suspend" and end > run.end
            return [self._step("shutdown", hosts, run.end, end, None, None)] if planned else []
        began = max([run.ended or 0, *(step.end if step.ended is None else step.ended for step in run.steps)])
        if (end if run.vacated is None else run.vacated) <= began:
            return []
        return [self._step("shutdown", hosts, min(began, end), end, began, run.vacated)]

    def _step(self, kind: str, hosts: View, start: int, end: int, began: int | None, ended: int | None) -> View:
        """Real times where there are any, and then the planned ones too if they differ."""
        time = self._time
        step = {
            "type": kind,
            "state": "scheduled" if began is None else "active" if ended is None else "done",
            "start": time(start if began is None else began),
            "end": time(max(end, began or 0) if ended is None else ended),
            "hosts": hosts,
        }
        if began is not None and began != start:
            step["planned_start"] = time(start)
        if ended is not None and ended != end:
            step["planned_end"] = time(end)
        return step

    def _hosts(self, placement: Placement) -> View:
        if len(placement) == 1:
            return {self._host_list(placement[0].hosts): placement[0].vms}
        return {self._host_list(hosts): vms for vms, hosts in sorted(vms_by_host(placement).items(), reverse=True)}


def _repeat_view(repeat: Repeat) -> dict[str, object]:
    optional = {"except": list(repeat.left_out), "skip_clashes": repeat.skip_clashes}
    return {"rule": repeat.rule, "zone": repeat.zone} | {name: value for name, value in optional.items() if value}
