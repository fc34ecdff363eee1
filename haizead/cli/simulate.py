"""`haizead simulate`."""

import gc
from argparse import Namespace
from typing import Any

from haizea.common.durations import format_duration
from haizea.common.money_lines import money_lines
from haizea.common.terminal import printable
from haizead.cli.simulation_run import run_simulation
from haizead.cli.workloads import config_for, workload_for
from haizead.formats.errors import InputError
from haizead.manager import Manager
from haizead.simulation.setup import prepared


def run(args: Namespace) -> int:
    gc.freeze()  # spares the collections at exit a pass through every module
    if args.backup:
        from haizead.cli.what_if import what_if

        figures = what_if(args)
    elif args.replay:
        raise InputError("--replay goes with --backup")
    else:
        config = config_for(args)
        workload = workload_for(args.workloads, config)
        config = prepared(config, workload, args.hosts)
        manager = Manager(config.site(), config.settings())
        figures = run_simulation(args, manager, config, workload)
    _print_summary(figures)
    for state in ("rejected", "failed"):
        if figures[state]:
            _print_reasons(state, figures[state], figures[f"why_{state}"])
    if args.out:
        print(f"\nResults are in {args.out}.")
    return 0


def _span(seconds: float) -> str:
    return f"{format_duration(round(seconds))} ({seconds:,.{0 if isinstance(seconds, int) else 1}f} s)"


def _outcomes(figures: dict[str, Any]) -> str:
    counts = {state: figures[state] for state in ("done", "rejected", "failed")}
    counts["never finished"] = figures["leases"] - sum(counts.values())
    outcomes = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    return f"{figures['leases']:,} ({outcomes})" if outcomes else "0"


def _print_summary(figures: dict[str, Any]) -> None:
    lines = {"Leases": _outcomes(figures)}
    if figures["skipped"]:
        lines["Skipped"] = ", ".join(f"{count:,} ({why})" for why, count in figures["skipped_by_reason"].items())
    if figures["cut_short"]:
        lines["Cut short"] = f"{figures['cut_short']:,} by their limits, which is {figures['cut_work']:.1%} of the work"
    if "warmup_end" in figures:
        lines["Warm-up"] = f"until {_span(figures['warmup_end'])}; {figures['warmup_leases']:,} leases are left out"
    lines["Makespan"] = _span(figures["makespan"])
    lines["Utilization"] = f"{figures['utilization']:.1%}"
    if figures["lost_leases"]:
        lines["Useful utilization"] = (
            f"{figures['useful_utilization']:.1%}; leases that lost work: {figures['lost_leases']:,}"
        )
    if "mean_wait" in figures:
        lines["Mean wait"] = _span(figures["mean_wait"])
        if figures["mean_total_wait"] > figures["mean_wait"]:
            lines["  with time suspended"] = _span(figures["mean_total_wait"])
        lines["Longest wait"] = _span(figures["max_wait"])
        lines["Mean bounded slowdown"] = f"{figures['mean_bounded_slowdown']:.2f}"
    if figures["preemptions"]:
        lines["Preemptions"] = f"{figures['preemptions']:,}"
    if "fairness_index" in figures:
        lines["Fairness index"] = f"{figures['fairness_index']:.3f} among {len(figures['projects']):,} projects"
    if "availability" in figures:
        stopped = (
            f"; none after {_span(figures['failures_stopped'])}, so that all could finish"
            if "failures_stopped" in figures
            else ""
        )
        lines["Availability"] = (
            f"{figures['availability']:.2%}; failures of hosts: {figures['host_failures']:,}{stopped}"
        )
    if "energy_kwh" in figures:
        lines["Energy"] = f"{figures['energy_kwh']:,.2f} kWh"
    lines |= money_lines(figures)
    for label, value in lines.items():
        print(f"{label:<23}{value}")


def _print_reasons(state: str, total: int, reasons: list[dict[str, Any]]) -> None:
    print(f"\nWhy leases {'were rejected' if state == 'rejected' else 'failed'}, with an example of each reason:")
    width = len(f"{total:,}") + 2
    for each in reasons:
        print(f"{each['leases']:>{width},}  {printable(each['reason'])}")
    if others := total - sum(each["leases"] for each in reasons):
        print(f"{others:>{width},}  for other reasons")
