"""`haizead simulate --backup`."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from haizea.common.terminal import print_table
from haizea.common.times import show_time
from haizead.cli.simulation_run import run_simulation
from haizead.cli.workloads import config_for, workload_for
from haizead.config.configuration import Config
from haizead.config.inputs import files_of
from haizead.formats.errors import InputError
from haizead.formats.overwriting import refuse_overwriting
from haizead.formats.result_folder import files_in
from haizead.formats.values import iso_time
from haizead.manager import Manager, StoredState
from haizead.model.lease import Lease
from haizead.model.states import FINAL
from haizead.simulation.backup import Backup, opened_backup
from haizead.simulation.recording import Recording
from haizead.simulation.replay import Replay
from haizead.simulation.setup import prepared
from haizead.simulation.variants import BEFORE
from haizead.store.access import DATABASE_NAME
from haizead.workloads.workload import Workload, moved

ROWS_SHOWN = 30


class _Outcome(NamedTuple):
    state: str
    start: int | None
    end: int | None

    def __str__(self) -> str:
        span = " to ".join(show_time(iso_time(time)) for time in (self.start, self.end) if time is not None)
        if self.state not in FINAL:
            return "never finishes" if span else "never runs"
        if self.state == "done" and span:
            return span
        return f"{self.state}, {span}" if span else self.state


def what_if(args: Namespace) -> dict[str, Any]:
    if args.hosts and not args.replay:
        raise InputError("--hosts would take away the hosts that the leases are on; change site.hosts with --set")
    with opened_backup(args.backup) as backup:
        config = config_for(args, backup.config)
        added = workload_for(args.workloads, config) if args.workloads else Workload()
        config = prepared(config, added, args.hosts)
        added.paths.append(args.backup / DATABASE_NAME if args.backup.is_dir() else args.backup)
        return (_replay if args.replay else _go_on)(args, backup, config, added)


def _go_on(args: Namespace, backup: Backup, config: Config, added: Workload) -> dict[str, Any]:
    manager, as_it_is = backup.manager(config), backup.config()
    unchanged = Recording(backup.manager(as_it_is), as_it_is, Workload())
    before, after, now = dict[int, Lease](), dict[int, Lease](), manager.now
    added.arrivals = [moved(each, each[0] + now) for each in added.arrivals]
    has_change = bool(args.drain or args.set or args.config or args.workloads)
    if args.out and has_change:
        refuse_overwriting(files_in(args.out / BEFORE), [*added.paths, *files_of(config)])
    figures = run_simulation(args, manager, config, added, partial(_noting, after), has_before=has_change)
    unchanged.run(args.out / BEFORE if args.out and has_change else None, partial(_noting, before))
    known = {key: lease for key, lease in before.items() if key in after}
    changed = _changed(known, after)
    print(f"Of the {_count(known)} unfinished at {show_time(iso_time(now))}, {len(changed):,} would fare otherwise.")
    if changed:
        _print_leases(changed, {"AS THINGS ARE": before, "WITH THE CHANGE": after})
    else:
        _print_leases(list(known.values()), {"AS THINGS ARE": before})
    return figures


def _replay(args: Namespace, backup: Backup, config: Config, added: Workload) -> dict[str, Any]:
    history = backup.history()
    first = next(iter(history.leases.values()), None)
    manager = Manager(config.site(), config.settings(), StoredState(next_id=first.id) if first else None)
    manager.advance(first.submitted if first else 0)
    added.arrivals = [moved(each, each[0] + manager.now) for each in added.arrivals]
    replay = Replay(manager, history)
    figures = run_simulation(args, manager, config, added, replay=replay)
    finished = {key: lease for key, lease in history.leases.items() if lease.state in FINAL}
    changed = _changed(finished, replay.counterparts)
    print(f"Of the {_count(finished)} that had finished, {len(changed):,} fared otherwise in the replay.")
    _print_leases(changed, {"AS IT WAS": finished, "IN THE REPLAY": replay.counterparts})
    return figures


def _noting(by_id: dict[int, Lease], leases: Iterable[Lease]) -> Iterator[Lease]:
    for lease in leases:
        by_id[lease.id] = lease
        yield lease


def _outcome(lease: Lease | None) -> _Outcome:
    if not lease:  # an occurrence of a series
        return _Outcome("rejected", None, None)
    runs = [run for run in lease.runs if run.started is not None]
    return _Outcome(lease.state, runs[0].started, runs[-1].ended) if runs else _Outcome(lease.state, None, None)


def _changed(before: dict[int, Lease], after: dict[int, Lease]) -> list[Lease]:
    return [lease for key, lease in before.items() if _outcome(lease) != _outcome(after.get(key))]


def _count(leases: dict[int, Lease]) -> str:
    return "1 lease" if len(leases) == 1 else f"{len(leases):,} leases"


def _print_leases(leases: list[Lease], columns: dict[str, dict[int, Lease]]) -> None:
    """Each column has the leases of one course of events, by their stored ids."""
    rows = [
        (lease.id, lease.request.name, lease.request.kind, *(_outcome(each.get(lease.id)) for each in columns.values()))
        for lease in sorted(leases, key=lambda lease: (_outcome(lease).start or 0, lease.id))[:ROWS_SHOWN]
    ]
    if rows:
        print_table([("ID", "NAME", "KIND", *columns), *rows], "  ")
    if len(leases) > ROWS_SHOWN:
        print(f"  and {len(leases) - ROWS_SHOWN:,} more")
    print()
