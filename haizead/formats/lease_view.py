"""A lease as users see it, over XML-RPC and in a simulation's results."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from haizead.model.booking import Placement, vms_by_host
from haizead.model.hostnames import HostNames
from haizead.model.lease import Lease, Run
from haizead.model.resources import in_user_units

View = dict[str, Any]

_resources = lru_cache(maxsize=1024)(in_user_units)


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
            "reason": lease.reason,
            "submitted": time(lease.submitted),
            "vms": lease.demand.vms,
        }
        if request.written_as_groups:
            view["groups"] = [{"vms": vms, "resources": _resources(amounts)} for vms, amounts in request.groups]
        else:
            view["resources"] = _resources(request.groups[0].resources)
        view["duration"] = request.duration
        view["preemptible"] = request.preemptible
        steps = [step for run in lease.runs for step in self._steps(run, request.written_as_groups)]
        if working := [step for step in steps if step["type"] == "vm"]:
            view["start"], view["end"] = working[0]["start"], working[-1]["end"]
        view["reservations"] = steps
        self._add_request_details(lease, view)
        self._add_outcome(lease, view)
        return view

    def view_with_history(self, lease: Lease) -> View:
        return self.view(lease) | {"history": [{"time": self._time(at), "state": state} for at, state in lease.history]}

    def _add_request_details(self, lease: Lease, view: View) -> None:
        request = lease.request
        if request.start is not None:
            view["requested_start"] = self._time(request.start)
        if request.runtime is not None:
            view["runtime"] = min(request.runtime, request.duration)
            if request.runtime > request.duration and lease.state == "done":
                view["cut_short"] = True
        if request.image:
            view["image"] = {"id": request.image.id, "size": request.image.size_mib}
        if request.bid is not None:
            view["bid"] = request.bid
        if request.request_id is not None:
            view["request_id"] = request.request_id

    def _add_outcome(self, lease: Lease, view: View) -> None:
        if lease.late_by:
            view["late_by"] = lease.late_by
        if lease.earliest_start is not None:
            view["earliest_start"] = self._time(lease.earliest_start)
        if lease.first_expected_start is not None:
            view["first_expected_start"] = self._time(lease.first_expected_start)

    def _steps(self, run: Run, grouped: bool) -> list[View]:
        placement = run.booking.placement
        hosts = self._hosts(placement)
        steps = []
        booted = run.ended if run.started is None else run.started
        if run.occupied is not None and booted is not None and booted > run.occupied:
            steps.append(self._step("boot", hosts, run.booking.start, run.start, run.occupied, booted))
        if run.started is not None or run.ended is None:
            work = self._step("vm", hosts, run.start, run.end, run.started, run.ended)
            if grouped:
                groups = range(len(run.booking.demand.groups))
                work["group_hosts"] = [self._hosts(tuple(s for s in placement if s.group == group)) for group in groups]
            if run.lost:
                work["lost"] = True
            steps.append(work)
        if run.ended is not None and run.vacated is not None and run.vacated > run.ended:
            steps.append(self._step("shutdown", hosts, run.end, run.booking.end, run.ended, run.vacated))
        return steps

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
