"""Runs a simulation to its end, and gathers its figures and files."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from haizead.config.configuration import Config
from haizead.config.inputs import files_of
from haizead.formats.errors import InputError, PolicyError
from haizead.formats.overwriting import refuse_overwriting
from haizead.formats.result_folder import files_in
from haizead.formats.values import iso_time
from haizead.manager import Manager
from haizead.model import hostset
from haizead.model.lease import Lease
from haizead.simulation.loop import Simulation
from haizead.simulation.summary import Summary
from haizead.workloads.workload import Workload

if TYPE_CHECKING:
    from haizead.simulation.energy import EnergyMeter
    from haizead.simulation.failures import HostFailures
    from haizead.simulation.projects import ProjectSummary
    from haizead.simulation.replay import Replay

BATCH = 256  # leases; doing one thing to many is kinder to the processor's caches than many things to one
FAILURES_LAST = 20  # times as long as the workload, since a lease that is too long for its hosts would never finish

Watch = Callable[[Iterable[Lease]], Iterable[Lease]]


class Recording:
    """Times are given from the manager's present. What a run does not use is not even imported."""

    def __init__(self, manager: Manager, config: Config, workload: Workload, replay: "Replay | None" = None) -> None:
        if config.simulated().failure_rates.get("stop") == 1:
            raise InputError("enactment.failure_rates.stop: must be below 1 in a simulation, or it would never end")
        self._manager, self._config, self._workload, self._origin = manager, config, workload, manager.now
        self._replay = replay
        self._arrivals = replay.requests() + workload.arrivals if replay else workload.arrivals
        first = self._arrivals[0][0] if self._arrivals and not manager.leases else manager.now
        self._warm_at = config.workload.warmup and first + config.workload.warmup
        self._summary = Summary(manager.site, workload.skipped, self._origin, self._warm_at or 0)
        self._failures = self._host_failures()
        self._by_project, self._energy = self._project_summary(), self._meter()
        self._planned = [(each, "drained") for each in manager.hosts.drains]
        self._planned += [(each.outage, each.reason or "maintenance") for each in manager.hosts.windows]

    def run(self, out: Path | None, watch: Watch = iter, **notes: object) -> dict[str, Any]:
        """Returns the figures. The notes go with them into the summary."""
        if out:
            refuse_overwriting(files_in(out), [*self._workload.paths, *files_of(self._config)])
        with ExitStack() as stack:
            files = None
            if out:
                from haizead.simulation.provenance import Provenance
                from haizead.simulation.results import ResultFiles

                files = ResultFiles(out, self._manager.site, self._origin, stack)
                self._manager.view.watch_auction(files.add_round)
                provenance = Provenance(self._config, self._workload.paths)
            recorders = [each.add for each in (self._summary, self._by_project, self._energy, files) if each]
            for batch in self._batches(watch):
                for add in recorders:
                    add(batch)
            figures = self._figures()
            if files:
                failed = [(each, "failed") for each in self._failures.outages] if self._failures else []
                notes |= {"config": self._config.in_force(), "provenance": provenance.view()}
                files.finish(figures | notes, self._planned + failed)
        return figures

    def _batches(self, watch: Watch) -> Iterator[list[Lease]]:
        simulation = Simulation(self._manager, self._config.simulated_hosts(), self._failures, self._replay)
        leases = iter(watch(simulation.run(self._workload.arrivals, BATCH)))
        while batch := list(islice(leases, BATCH)):
            if failure := self._manager.policies.first_failure:
                raise PolicyError(failure)
            yield batch

    def _figures(self) -> dict[str, Any]:
        figures, (start, end) = self._summary.figures() | self._manager.view.statistics(), self._summary.period
        if self._warm_at and self._warm_at >= end:
            raise InputError("the warm-up lasts until the last lease has ended, so nothing is left to measure")
        if self._by_project:
            figures |= self._by_project.figures()
        if self._energy:
            figures["energy_kwh"] = self._energy.kwh(start, end)
        if failures := self._failures:
            from haizead.simulation.failures import availability_figures

            figures |= availability_figures(failures.outages, hostset.size(self._manager.site.hosts), start, end)
            if end > failures.until:
                figures["failures_stopped"] = failures.until - self._origin
        if self._origin:
            figures["origin"] = iso_time(self._origin)
        return figures

    def _project_summary(self) -> "ProjectSummary | None":
        manager = self._manager
        named = {request.project for _, request in self._arrivals}
        named.update(lease.request.project for lease in manager.leases.values())
        if not manager.site.projects.listed and named <= {"default"}:
            return None
        from haizead.simulation.projects import ProjectSummary

        return ProjectSummary(manager.site, self._warm_at or 0)

    def _meter(self) -> "EnergyMeter | None":
        if not any(entry.power for entry in self._config.hosts):
            return None
        from haizead.simulation.energy import EnergyMeter

        return EnergyMeter(self._manager.site, self._config.hosts, self._failures.outages if self._failures else [])

    def _host_failures(self) -> "HostFailures | None":
        if not (failures := self._config.workload.failures):
            return None
        from haizead.simulation.failures import HostFailures

        now, live = self._origin, [(self._origin, lease.request) for lease in self._manager.leases.values()]
        last = max(
            (max(time, each.start or 0) + each.duration for time, each in (*self._arrivals, *live)),
            default=now,
        )
        return HostFailures(self._manager, failures, self._config.simulated().seed, now + FAILURES_LAST * (last - now))
