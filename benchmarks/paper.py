"""Reruns Table 1 of Sotomayor, Keahey and Foster, "Combining Batch Execution and Leasing Using Virtual Machines"
(HPDC 2008), and prints the results beside the published ones."""

import json
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.timing import BIN, best_times, seconds_for
from haizead.workloads.reading import read_workloads

HOSTS = 144
BASELINE_S = 2_674_265  # the paper's run with no reservations and no suspension
RAMP_UP = 0.05  # of the leases, left out of wait and slowdown
IMAGE_MIB = 4096
ONE, UNIFORM, SKEWED = [1], [1] * 37, [10] * 7 + [1] * 30

# The paper counts its 100 Mbit/s network as 10 MB/s.
BARE = {"scheduling.suspend_rate": 50, "scheduling.resume_rate": 50, "images.bandwidth": 80}
# A lease that ends early has no shutdown here, so the paper's 20 s for both are all charged to the boot.
VM = BARE | {"scheduling.runtime_overhead": 5, "scheduling.boot_time": 20}
STAGED = VM | {"images.staging": "multicast", "scheduling.migration": "memory+disk"}
CACHED = STAGED | {"images.cache": "20GiB"}


class Figures(NamedTuple):
    finish: float  # per cent later than the baseline
    wait: float  # thousands of seconds
    slowdown: float


class Row(NamedTuple):
    settings: dict[str, Any]
    image_weights: list[int]
    published: list[tuple[float, float, float]]  # for reservations of 10, 20 and 30 % of the site's time


NOVM_SR = [(-0.76, 6.18, 31.05), (0.10, 8.14, 49.56), (4.14, 14.84, 134.91)]
ROWS = {
    "NOVM-NOSR": Row(
        BARE | {"scheduling.suspension": "none"},
        ONE,
        [(3.91, 16.91, 60.48), (8.66, 23.91, 71.8), (23.93, 68.95, 296.74)],
    ),
    "NOVM-SR": Row(BARE, ONE, NOVM_SR),
    "VM-PREDEPLOY": Row(VM, ONE, [(-0.27, 8.05, 39.6), (1.58, 12.17, 62.45), (7.19, 22.89, 133.59)]),
    "VM-MULT": Row(STAGED, UNIFORM, [(0.6, 15.69, 91.94), (3.95, 34.56, 203.39), (12.21, 78.83, 441.1)]),
    "VM-REUSE-UNIFORM": Row(CACHED, UNIFORM, [(0.03, 12.31, 62.24), (3.15, 25.68, 140.42), (10.74, 62.52, 338.6)]),
    "VM-REUSE-SKEWED": Row(CACHED, SKEWED, [(-0.36, 10.69, 50.46), (2.48, 22.85, 115.99), (10.43, 58.44, 309.67)]),
    "NOVM-SR, shortest": Row(BARE | {"scheduling.backfill_order": "shortest"}, ONE, NOVM_SR),
}
HEADER = (
    "| Configuration | Reserved | Finish % | published | Wait, 1000 s | published | Slowdown | published "
    "| Longest wait, h | Preemptions | Reservations on time | Time |\n|---" + "|--:" * 11 + "|"
)


def main() -> None:
    args = _parse_arguments()
    yardstick = best_times({"": shlex.split(args.against)}, 5)[""] if args.against else None
    print(HEADER)
    with TemporaryDirectory() as scratch:
        for name in args.rows or ROWS:
            for share, reservations, published in zip(
                (10, 20, 30), args.reservations, ROWS[name].published, strict=True
            ):
                out = (args.out or Path(scratch)) / f"{name.replace(', ', '-')}-{share}"
                seconds = simulate(ROWS[name], [args.trace, reservations], args.seed, out)
                took = f"{seconds:.1f} s" + (f" = {seconds / yardstick:.0f} x" if yardstick else "")
                print("|", " | ".join([name, f"{share} %", *_cells(out, Figures(*published)), took]), "|", flush=True)


def simulate(row: Row, workloads: list[Path], seed: int, out: Path) -> float:
    """Returns how long the simulator's process took."""
    out.mkdir(parents=True, exist_ok=True)
    if "images.staging" in row.settings:
        workloads = [_with_images(workloads, row.image_weights, seed, out / "workload.jsonl")]
    settings = [word for key, value in row.settings.items() for word in ("--set", f"{key}={value}")]
    return seconds_for([BIN / "haizead", "simulate", *workloads, "--hosts", HOSTS, *settings, "--out", out])


def measure(leases: list[dict[str, Any]]) -> Figures:
    """In the paper's terms: its slowdown has no floor at 1."""
    batch = [lease for lease in leases if lease["kind"] == "best-effort" and lease["state"] == "done"]
    steady = batch[int(RAMP_UP * len(batch)) :]
    return Figures(
        100 * (max(lease["end"] for lease in batch) / BASELINE_S - 1),
        fmean(lease["start"] - lease["submitted"] for lease in steady) / 1000,
        fmean((each["end"] - each["submitted"]) / max(each.get("runtime", each["duration"]), 10) for each in steady),
    )


def _cells(out: Path, published: Figures) -> list[str]:
    leases = [json.loads(line) for line in (out / "leases.jsonl").read_text().splitlines()]
    summary, ours = json.loads((out / "summary.json").read_text()), measure(leases)
    asked = [lease for lease in leases if lease["kind"] == "reservation"]
    accepted = [lease for lease in asked if lease["state"] != "rejected"]
    on_time = sum(lease["state"] == "done" and lease["start"] == lease["requested_start"] for lease in accepted)
    kept = f"{on_time} of {len(accepted)}"
    if refused := len(asked) - len(accepted):
        kept += f", {refused} refused"
    return [
        *(f"{figures.finish:+.2f}" for figures in (ours, published)),
        *(f"{figures.wait:.1f}" for figures in (ours, published)),
        *(f"{figures.slowdown:.1f}" for figures in (ours, published)),
        f"{summary['max_wait'] / 3600:.0f}",
        str(summary["preemptions"]),
        kept,
    ]


def _with_images(workloads: list[Path], weights: list[int], seed: int, path: Path) -> Path:
    random = Random(seed)
    with path.open("w") as file:
        for arrival, request in read_workloads(workloads).arrivals:
            (image,) = random.choices(range(len(weights)), weights)
            fields = {name: getattr(request, name) for name in ("name", "start", "duration", "runtime")}
            fields |= {"arrival": arrival, "vms": request.groups[0].vms, "image": {"id": image, "size": IMAGE_MIB}}
            print(json.dumps(fields), file=file)
    return path


def _parse_arguments() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="the first 30 days of SDSC Blue Horizon, in SWF")
    parser.add_argument("reservations", type=Path, nargs=3, help="workloads that take 10, 20 and 30 %% of the site")
    parser.add_argument("--seed", type=int, default=1, help="for the choice of images")
    parser.add_argument("--rows", nargs="+", choices=ROWS, metavar="ROW", help="only these configurations")
    parser.add_argument("--against", metavar="COMMAND", help="a yardstick to give each run's time as a ratio to")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep each run's results here")
    return parser.parse_args()


if __name__ == "__main__":
    main()
