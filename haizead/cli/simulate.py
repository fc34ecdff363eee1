"""`haizead simulate`."""

import gc
import sys
from argparse import Namespace
from collections.abc import Iterable
from functools import partial
from typing import Any

from haizea._durations import format_duration
from haizea._statistics import money_lines
from haizead.cli.output import warn
from haizead.cli.workloads import config_for, workload_for
from haizead.config.configuration import Config
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.validation import quoted, validate
from haizead.formats.workloads.workload import Workload
from haizead.manager import Manager
from haizead.model import hostnames
from haizead.model.booking import FOREVER
from haizead.model.lease import Lease
from haizead.model.outage import Outage
from haizead.simulation.recording import Watch, record
from haizead.simulation.setup import add_generated, with_site


def run(args: Namespace) -> int:
    # The workload is millions of long-lived objects, which the collector would otherwise go through again and again.
    gc.set_threshold(100_000, 50, 100)
    if args.backup:
        from haizead.cli.what_if import what_if

        figures = what_if(args)
    elif args.replay:
        raise InputError("--replay goes with --backup")
    else:
        config = config_for(args)
        workload = workload_for(args.workloads, config)
        config = with_site(config, workload, args.hosts)
        add_generated(config, workload)
        manager = Manager(config.site(), config.settings())
        figures = simulate(args, manager, config, workload)
    _print_summary(figures)
    if args.out:
        print(f"\nResults are in {args.out}.")
    return 0


def simulate(
    args: Namespace, manager: Manager, config: Config, workload: Workload, watch: Watch | None = None
) -> dict[str, Any]:
    """Unless the caller watches the leases, a terminal gets a progress bar."""
    if args.drain:
        _drain(args, manager)
    elif args.drain_start or args.drain_end:
        raise InputError("--drain-start and --drain-end go with --drain")
    figures = record(
        manager, config, workload, args.out, watch or partial(_with_progress, total=len(workload.arrivals))
    )
    warn(manager.take_complaints())
    return figures


def _with_progress(leases: Iterable[Lease], total: int) -> Iterable[Lease]:
    if not sys.stderr.isatty():
        return leases
    from tqdm import tqdm

    return tqdm(leases, total=total, unit=" leases", leave=False)


def _drain(args: Namespace, manager: Manager) -> None:
    site, hosts, after = manager.site, 0, values.duration(least=0)
    for name in hostnames.expand(validate(values.host_list, args.drain, "--drain")):
        if not site.names.find(name) & site.hosts:
            raise InputError(f"--drain: there is no host {quoted(name)}")
        hosts |= site.names.find(name)
    start = manager.now + validate(after, args.drain_start or 0, "--drain-start")
    end = manager.now + validate(after, args.drain_end, "--drain-end") if args.drain_end else FOREVER
    if end <= start:
        raise InputError("--drain-end: must be after the drain's start")
    if replaced := hosts & sum(drain.hosts for drain in manager.drains):
        warn([f"a host has one drain at a time, so this replaces that of {site.names.format(replaced)}"])
    manager.set_drain(hosts, Outage(hosts, start, end))


def _print_summary(figures: dict[str, Any]) -> None:
    def span(seconds: float) -> str:
        return f"{format_duration(round(seconds))} ({seconds:,.{0 if isinstance(seconds, int) else 1}f} s)"

    counts = {state: figures[state] for state in ("done", "rejected", "failed")}
    counts["never finished"] = figures["leases"] - sum(counts.values())
    outcomes = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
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
