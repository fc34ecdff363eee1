"""`haizead simulate --backup`."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from haizea._terminal import print_table
from haizea._times import show_time
from haizead.cli.simulation_run import run_simulation
from haizead.cli.workloads import config_for, workload_for
from haizead.config.inputs import files_of
from haizead.formats.errors import InputError
from haizead.formats.overwriting import refuse_overwriting
from haizead.formats.result_folder import files_in
from haizead.formats.values import iso_time
from haizead.formats.workloads.workload import Workload, moved
from haizead.manager import Manager
from haizead.model.lease import Lease
from haizead.simulation.backup import opened_backup
from haizead.simulation.recording import Recording
from haizead.simulation.setup import prepared
from haizead.simulation.variants import BEFORE
from haizead.store.access import DATABASE_NAME

ROWS_SHOWN = 30


class _Outcome(NamedTuple):
    state: str
    start: int | None
    end: int | None

    def __str__(self) -> str:
        span = " to ".join(show_time(iso_time(time)) for time in (self.start, self.end) if time is not None)
        return span if self.state == "done" else "never runs" if self.state == "queued" else self.state


def what_if(args: Namespace) -> dict[str, Any]:
    if args.hosts and not args.replay:
        raise InputError("--hosts would take away the hosts that the leases are on; change site.hosts with --set")
    with opened_backup(args.backup) as backup:
        config = config_for(args, backup.config)
        added = workload_for(args.workloads, config) if args.workloads else Workload()
        config = prepared(config, added, args.hosts)
        if args.replay:
            workload = backup.history()
            manager = Manager(config.site(), config.settings())
            manager.advance(workload.arrivals[0][0] if workload.arrivals else 0)
        else:
            workload, manager = Workload(), backup.manager(config)
            unchanged = Recording(backup.manager(as_it_is := backup.config()), as_it_is, Workload())
    added.arrivals = [moved(each, each[0] + manager.now) for each in added.arrivals]
    workload.add(added)
    workload.paths.append(args.backup / DATABASE_NAME if args.backup.is_dir() else args.backup)
    workload.arrivals.sort(key=itemgetter(0))
    if args.replay:
        return run_simulation(args, manager, config, workload)
    before, after, now = dict[int, Lease](), dict[int, Lease](), manager.now
    has_change = bool(args.drain or args.set or args.config or args.workloads)
    if args.out and has_change:
        refuse_overwriting(files_in(args.out / BEFORE), [*workload.paths, *files_of(config)])
    figures = run_simulation(args, manager, config, workload, partial(_noting, after), has_before=has_change)
    unchanged.run(args.out / BEFORE if args.out and has_change else None, partial(_noting, before))
    _print_comparison({key: _outcome(lease) for key, lease in before.items()}, after, now)
    return figures


def _noting(by_id: dict[int, Lease], leases: Iterable[Lease]) -> Iterator[Lease]:
    for lease in leases:
        by_id[lease.id] = lease
        yield lease


def _outcome(lease: Lease) -> _Outcome:
    runs = [run for run in lease.runs if run.started is not None]
    return _Outcome(lease.state, runs[0].started, runs[-1].ended) if runs else _Outcome(lease.state, None, None)


def _print_comparison(before: dict[int, _Outcome], after: dict[int, Lease], now: int) -> None:
    known = sorted(before.keys() & after.keys(), key=lambda key: (before[key].start or 0, key))
    changed = [key for key in known if before[key] != _outcome(after[key])]
    unfinished = f"{len(known):,} lease{'s' * (len(known) != 1)} unfinished at {show_time(iso_time(now))}"
    print(f"Of the {unfinished}, {len(changed):,} would fare otherwise.")
    shown = changed or known
    rows = [
        (key, lease.request.name, lease.request.kind, before[key], *([_outcome(lease)] if changed else []))
        for key in shown[:ROWS_SHOWN]
        for lease in [after[key]]
    ]
    if rows:
        print_table([("ID", "NAME", "KIND", "AS THINGS ARE", *["WITH THE CHANGE"] * bool(changed)), *rows], "  ")
    print(f"  and {len(shown) - ROWS_SHOWN:,} more\n" * (len(shown) > ROWS_SHOWN))
