"""`haizead simulate`."""

import gc
import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

from haizea._durations import format_duration
from haizea._statistics import money_lines
from haizead.cli.output import warn
from haizead.cli.workloads import config_for, workload_for
from haizead.formats.config import Config
from haizead.formats.errors import InputError
from haizead.formats.validation import validate
from haizead.formats.values import whole_number
from haizead.formats.workloads.workload import Workload
from haizead.manager import Manager
from haizead.model.hostnames import MAX_HOSTS
from haizead.model.lease import Lease
from haizead.model.site import Site
from haizead.simulation.loop import Simulation
from haizead.simulation.results import ResultFiles
from haizead.simulation.summary import Summary

if TYPE_CHECKING:
    from haizead.simulation.projects import ProjectSummary


def run(args: Namespace) -> int:
    # The workload is millions of long-lived objects, which the collector would otherwise go through again and again.
    gc.set_threshold(100_000, 50, 100)
    config = config_for(args)
    if config.values["enactment"].get("failure_rates", {}).get("stop") == 1:
        raise InputError("enactment.failure_rates.stop: must be below 1 in a simulation, or it would never end")
    workload = workload_for(args.workloads, config)
    _choose_site(config, workload, args.hosts)
    if config.has_site and (workload.site or config.workload_files()):
        from haizead.formats.original.lwf import with_implied_resources

        config.values["site"]["hosts"] = with_implied_resources(config.values["site"]["hosts"], workload)
    site = config.site()
    summary = Summary(site, workload.skipped)
    by_project = _project_summary(site, workload)
    manager = Manager(site, config.settings())
    simulation = Simulation(manager, config.simulated_hosts())
    with ExitStack() as stack:
        files = stack.enter_context(closing(ResultFiles(args.out, site))) if args.out else None
        for lease in _with_progress(simulation.run(workload.arrivals), len(workload.arrivals)):
            summary.add(lease)
            if by_project:
                by_project.add(lease)
            if files:
                files.add(lease)
        figures = summary.figures() | manager.statistics() | (by_project.figures() if by_project else {})
        warn(manager.take_complaints())
        if files:
            files.finish(figures | {"config": config.in_force()})
    _print_summary(figures)
    if args.out:
        print(f"\nResults are in {args.out}.")
    return 0


def _project_summary(site: Site, workload: Workload) -> "ProjectSummary | None":
    if not site.projects.listed and all(request.project == "default" for _, request in workload.arrivals):
        return None
    from haizead.simulation.projects import ProjectSummary

    return ProjectSummary(site)


def _choose_site(config: Config, workload: Workload, hosts: str | None) -> None:
    host_count = whole_number(1, MAX_HOSTS)
    if hosts is not None:
        config.use_plain_hosts(validate(host_count, hosts, "--hosts"), workload.plain_host)
    elif config.has_site:
        if not all(
            {"cpu", "memory"} <= dict(each.get("resources", ())).keys() for each in config.values["site"]["hosts"]
        ):
            raise InputError("site.hosts: a simulation discovers nothing, so give every host its cpu and memory")
    elif workload.site:
        config.values["site"]["hosts"] = workload.site
    elif workload.hosts:
        config.use_plain_hosts(
            validate(host_count, workload.hosts, "the size of site in the trace's header"), workload.plain_host
        )
    elif workload.needs_site:
        raise InputError(
            "the workload names no site (in SWF, MaxProcs or MaxNodes): give --hosts N, or a site in --config"
        )


def _with_progress(leases: Iterable[Lease], total: int) -> Iterable[Lease]:
    if not sys.stderr.isatty():
        return leases
    from tqdm import tqdm

    return tqdm(leases, total=total, unit=" leases", leave=False)


def _print_summary(figures: dict[str, Any]) -> None:
    def span(seconds: float) -> str:
        return f"{format_duration(round(seconds))} ({seconds:,.{0 if isinstance(seconds, int) else 1}f} s)"

    outcomes = ", ".join(f"{figures[state]:,} {state}" for state in ("done", "rejected", "failed") if figures[state])
    lines = {"Leases": f"{figures['leases']:,}" + f" ({outcomes})" * bool(outcomes)}
    if figures["skipped"]:
        lines["Skipped"] = ", ".join(f"{count:,} ({why})" for why, count in figures["skipped_by_reason"].items())
    lines["Makespan"] = span(figures["makespan"])
    lines["Utilization"] = f"{figures['utilization']:.1%}"
    if "mean_wait" in figures:
        lines["Mean wait"] = span(figures["mean_wait"])
        lines["Longest wait"] = span(figures["max_wait"])
        lines["Mean bounded slowdown"] = f"{figures['mean_bounded_slowdown']:.2f}"
    if figures["preemptions"]:
        lines["Preemptions"] = f"{figures['preemptions']:,}"
    if "fairness_index" in figures:
        lines["Fairness index"] = f"{figures['fairness_index']:.3f} among {len(figures['projects']):,} projects"
    lines |= money_lines(figures)
    for label, value in lines.items():
        print(f"{label:<23}{value}")
