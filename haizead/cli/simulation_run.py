"""One run of `haizead simulate`, with its drain and its progress bar."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from functools import partial
from typing import Any

from haizead.cli.output import warn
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


def run_simulation(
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
    warn(manager.take_policy_errors())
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
