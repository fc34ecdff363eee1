"""Runs a simulation to its end, and gathers its figures and files."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from haizead.config.configuration import Config
from haizead.formats.errors import InputError
from haizead.formats.values import iso_time
from haizead.formats.workloads.workload import Workload
from haizead.manager import Manager
from haizead.model.lease import Lease
from haizead.model.site import Site
from haizead.simulation.loop import Simulation
from haizead.simulation.results import ResultFiles
from haizead.simulation.summary import Summary

if TYPE_CHECKING:
    from haizead.simulation.projects import ProjectSummary

BATCH = 256  # leases; doing one thing to many is kinder to the processor's caches than many things to one

Watch = Callable[[Iterable[Lease]], Iterable[Lease]]


def record(manager: Manager, config: Config, workload: Workload, out: Path | None, watch: Watch) -> dict[str, Any]:
    """Times are given from the manager's present."""
    if config.simulated().failure_rates.get("stop") == 1:
        raise InputError("enactment.failure_rates.stop: must be below 1 in a simulation, or it would never end")
    site, origin = manager.site, manager.now
    summary, by_project = Summary(site, workload.skipped, origin), _project_summary(site, manager, workload)
    with ExitStack() as stack:
        files = ResultFiles(out, site, origin, stack) if out else None
        if files:
            manager.watch_auction(files.add_round)
        leases = iter(watch(Simulation(manager, config.simulated_hosts()).run(workload.arrivals)))
        recorders = [each.add for each in (summary, by_project, files) if each]
        while batch := list(islice(leases, BATCH)):
            for add in recorders:
                for lease in batch:
                    add(lease)
        figures = summary.figures() | manager.statistics() | (by_project.figures() if by_project else {})
        figures |= {"origin": iso_time(origin)} if origin else {}
        if files:
            files.finish(figures | {"config": config.in_force()})
    return figures


def _project_summary(site: Site, manager: Manager, workload: Workload) -> "ProjectSummary | None":
    named = {request.project for _, request in workload.arrivals}
    named.update(lease.request.project for lease in manager.leases.values())
    if not site.projects.listed and named <= {"default"}:
        return None
    from haizead.simulation.projects import ProjectSummary

    return ProjectSummary(site)
