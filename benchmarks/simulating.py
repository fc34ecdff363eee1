"""Whole runs of `haizead simulate`."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from random import Random

from benchmarks.timing import BIN, Figure, compared, race, run_measured, seconds_for

NO_SUSPENSION = "--set=scheduling.suspension=none"
SHARED_HOST = {"cpu": 16, "memory": 65536}
SHAPES = [{"cpu": cpu, "memory": 1024 * gib} for cpu, gib in ((1, 2), (2, 4), (2, 16), (4, 8), (4, 16), (8, 32))]


def simulate(scratch: Path, *arguments: object) -> list[object]:
    return [BIN / "haizead", "simulate", *arguments, "--out", scratch / "out"]


def jobs(path: Path, count: int, hosts: int, most_vms: int) -> Path:
    """Best-effort leases at a load of 0.8."""
    flags = {"hosts": hosts, "leases": count, "most-vms": most_vms, "mix": "best-effort", "out": path}
    seconds_for([BIN / "haizead", "generate", *(f"--{name}={value}" for name, value in flags.items())])
    return path


def traces(args: Namespace, scratch: Path) -> Iterator[Figure]:
    if not (args.traces and args.yardstick):
        return
    for name, hosts, target, rounds in (("blue-30", 144, 3.8, 9), ("KTH", 100, 5, 5), ("HPC2N", 240, 5, 2)):
        for trace in args.traces.glob(f"{name}*"):
            ours, work = simulate(scratch, trace, "--hosts", hosts, NO_SUSPENSION), name.partition("-")[0].upper()
            yield race(f"{work} / the yardstick", ours, [*args.yardstick, trace, hosts], target, rounds)


def from_python(args: Namespace, scratch: Path) -> Iterator[Figure]:
    if not args.traces:
        return
    for trace in args.traces.glob("KTH*"):
        script = "import sys; from haizead.experiment import simulate; simulate(sys.argv[1]).save(sys.argv[2])"
        ours = [sys.executable, "-c", script, trace, scratch / "saved"]
        yield race("KTH from Python / by the command", ours, simulate(scratch, trace), 1.2, 3)


def predictions(args: Namespace, scratch: Path) -> Iterator[Figure]:
    if not args.traces:
        return
    recent = "--set=scheduling.prediction=recent", "--set=scheduling.backfill_order=shortest"
    for name, hosts in (("blue-30", 144), ("KTH", 100), ("HPC2N", 240)):
        for trace in args.traces.glob(f"{name}*"):
            runs = []
            for settings in recent, ():
                seconds = seconds_for(
                    simulate(scratch, trace, "--hosts", hosts, "--projects=users", NO_SUSPENSION, *settings)
                )
                summary = json.loads((scratch / "out/summary.json").read_text())
                runs.append((summary["mean_bounded_slowdown"], summary["max_wait"] / 3600, seconds))
            told = "{0[0]:.1f} / {1[0]:.1f}; longest wait {0[1]:.0f} / {1[1]:.0f} h".format(*runs)
            title = name.partition("-")[0].upper()
            yield Figure(f"{title}: slowdown with `recent` / with EASY", told, runs[0][0] / runs[1][0], 0.75)
            yield compared(f"{title}: time with `recent` / with EASY", runs[0][2], runs[1][2], 2)


def reservations(args: Namespace, scratch: Path) -> Iterator[Figure]:
    if args.traces and args.yardstick and args.reservations:
        trace, work = (
            args.traces / "blue-30days.swf",
            "BLUE with reservations, suspension and migration / the yardstick",
        )
        yield race(
            work, simulate(scratch, trace, args.reservations, "--hosts=144"), [*args.yardstick, trace, 144], 25, 5
        )


def wide(args: Namespace, scratch: Path) -> Iterator[Figure]:
    if args.yardstick:
        trace = jobs(scratch / "wide.swf", 300_000, 100_000, 4096)
        work = "300,000 jobs of up to 4,096 VMs on 100,000 hosts / the yardstick"
        yield race(work, simulate(scratch, trace, NO_SUSPENSION), [*args.yardstick, trace, 100_000], 10, 1)


def length(_: Namespace, scratch: Path) -> Iterator[Figure]:
    (long, memory), (short, _memory) = (
        run_measured(simulate(scratch, jobs(scratch / "jobs.swf", count, 256, 64), NO_SUSPENSION))
        for count in (1_000_000, 100_000)
    )
    yield compared("1,000,000 / 100,000 jobs", long, short, 12)
    yield Figure("memory for 1,000,000 jobs / 500 MB", f"{memory:.0f} MB", memory / 500, 1)


def hosts(_: Namespace, scratch: Path) -> Iterator[Figure]:
    large, small = (simulate(scratch, jobs(scratch / f"{count}.swf", 30_000, count, 250)) for count in (10_000, 1000))
    yield race("30,000 jobs on 10,000 / 1,000 hosts", large, small, 3, 2)


def shapes(_: Namespace, scratch: Path) -> Iterator[Figure]:
    """The same leases, on as many hosts, with arrivals as much faster as their VMs are smaller."""
    whole, shared, random = jobs(scratch / "whole.jsonl", 20_000, 256, 64), scratch / "shared.jsonl", Random(0)
    mean_share = sum(shape["cpu"] for shape in SHAPES) / len(SHAPES) / SHARED_HOST["cpu"]
    with whole.open() as lines:
        shared.write_text(
            "".join(json.dumps(json.loads(line) | {"resources": random.choice(SHAPES)}) + "\n" for line in lines)
        )
    site = f"--set=site.hosts={json.dumps([{'names': 'node[1-256]', 'resources': SHARED_HOST}])}"
    ours = simulate(scratch, shared, site, f"--load={1 / mean_share}")
    yield race("hosts shared by six shapes of VM / whole hosts", ours, simulate(scratch, whole, "--hosts=256"), 4, 2)


PARTS = {part.__name__: part for part in (traces, from_python, predictions, reservations, wide, length, hosts, shapes)}
