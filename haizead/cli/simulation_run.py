"""One run of `haizead simulate`, with its drains and its progress bar."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from haizead.cli.output import warn
from haizead.config.configuration import Config
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.validation import quoted, validate
from haizead.manager import Manager
from haizead.model import hostnames, hostset
from haizead.model.booking import FOREVER
from haizead.model.hostset import NO_HOSTS
from haizead.model.lease import Lease
from haizead.model.outage import Outage
from haizead.simulation.recording import Recording, Watch
from haizead.workloads.workload import Workload

if TYPE_CHECKING:
    from haizead.simulation.replay import Replay


def run_simulation(
    args: Namespace,
    manager: Manager,
    config: Config,
    workload: Workload,
    watch: Watch | None = None,
    replay: "Replay | None" = None,
    **notes: object,
) -> dict[str, Any]:
    """Unless the caller watches the leases, a terminal gets a progress bar."""
    warn(config.warnings_for_simulating(has_trace=bool(args.workloads or config.workload.files)))
    origin, starts = manager.now, _drain(args, manager)
    watch = watch or partial(_with_progress, total=len(workload.arrivals) + (len(replay.requests()) if replay else 0))
    figures = Recording(manager, config, workload, replay).run(args.out, watch, **notes)
    # A lease that did not finish has no part in the makespan, and the drain may be the very cause of that.
    if figures["done"] == figures["leases"] and any(start - origin > figures["makespan"] for start in starts):
        warn(["a drain starts after the last lease has ended"])
    return figures


def _with_progress(leases: Iterable[Lease], total: int) -> Iterable[Lease]:
    if not sys.stderr.isatty():
        return leases
    from tqdm import tqdm

    return tqdm(leases, total=total, unit=" leases", leave=False)


def _drain(args: Namespace, manager: Manager) -> list[int]:
    """Returns when each of the command's drains starts."""
    starts, ends = (_one_for_each(args, flag) for flag in ("start", "end"))
    outages = [_outage_of(manager, *each) for each in zip(args.drain, starts, ends, strict=True)]
    drained = manager.site.hosts if args.replay else NO_HOSTS  # the past's own drains come and go beside these
    for outage in outages:
        if replaced := outage.hosts & ~drained & hostset.union(drain.hosts for drain in manager.hosts.drains):
            warn([f"a host has one drain at a time, so this replaces that of {manager.site.names.format(replaced)}"])
        if again := outage.hosts & drained:  # windows add up, where drains do not
            manager.hosts.add_window(outage._replace(hosts=again), "drained")
        if first := outage.hosts & ~drained:
            manager.hosts.set_drain(first, outage._replace(hosts=first))
        drained |= outage.hosts
    return [outage.start for outage in outages]


def _one_for_each(args: Namespace, flag: str) -> list[str | None]:
    given: list[str | None] = getattr(args, f"drain_{flag}")
    if given and not args.drain:
        raise InputError("--drain-start and --drain-end go with --drain")
    if len(given) not in (0, 1, len(args.drain)):
        raise InputError(f"--drain-{flag}: give one for all the drains, or one for each")
    return given if len(given) > 1 else (given or [None]) * len(args.drain)


def _outage_of(manager: Manager, names: str, start: str | None, end: str | None) -> Outage:
    site, hosts, after = manager.site, NO_HOSTS, values.duration(least=0)
    for name in hostnames.expand(validate(values.host_list, names, "--drain")):
        if not site.names.find(name) & site.hosts:
            raise InputError(f"--drain: there is no host {quoted(name)}")
        hosts |= site.names.find(name)
    first = manager.now + validate(after, start or 0, "--drain-start")
    if (last := manager.now + validate(after, end, "--drain-end") if end else FOREVER) <= first:
        raise InputError("--drain-end: must be after the drain's start")
    return Outage(hosts, first, last)
