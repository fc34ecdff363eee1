"""How long it takes to admit and run many deadline leases on a nearly full site."""

import json
import shlex
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks.timing import BIN, best_times

HOSTS = 144


def write_workload(path: Path, leases: int, load: float, seed: int) -> None:
    """Leases of 1 to 32 whole hosts and 10 minutes to 4 hours, with up to 12 hours' notice and a slack of 1.2 to 8."""
    random = Random(seed)
    sizes = [(random.choice([1, 2, 4, 8, 16, 32]), random.randint(600, 14400)) for _ in range(leases)]
    mean_gap = sum(vms * duration for vms, duration in sizes) / (HOSTS * load * leases)
    arrival = 0.0
    with path.open("w") as file:
        for vms, duration in sizes:
            arrival += random.expovariate(1 / mean_gap)
            start = int(arrival) + random.choice([0, random.randint(0, 43200)])
            deadline = start + int(duration * random.uniform(1.2, 8))
            fields = {"arrival": int(arrival), "start": start, "deadline": deadline, "vms": vms, "duration": duration}
            print(json.dumps(fields), file=file)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--leases", type=int, default=10_000)
    parser.add_argument("--load", type=float, default=0.9, help="the share of the site's time that is asked for")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--against", metavar="COMMAND", help="a yardstick to give the time as a ratio to")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep the workload and the results here")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        out = args.out or Path(scratch)
        out.mkdir(parents=True, exist_ok=True)
        write_workload(out / "workload.jsonl", args.leases, args.load, args.seed)
        commands: dict[str, Sequence[object]] = {"yardstick": shlex.split(args.against)} if args.against else {}
        commands["ours"] = [BIN / "haizead", "simulate", out / "workload.jsonl", "--hosts", HOSTS, "--out", out]
        times, summary = best_times(commands, 3), json.loads((out / "summary.json").read_text())
    ratio = f" = {times['ours'] / times['yardstick']:.0f} x the yardstick" if args.against else ""
    print(f"{summary['done']} done, {summary['rejected']} rejected, {summary['preemptions']} preemptions")
    print(f"utilization {summary['utilization']:.1%}, {times['ours']:.1f} s{ratio}")


if __name__ == "__main__":
    main()
