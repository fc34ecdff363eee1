"""How long a trace takes to replay, and the client to start, as ratios to yardsticks timed in the same run."""

import shlex
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import BIN, best_times


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--hosts", type=int, required=True)
    parser.add_argument("--against", metavar="COMMAND", help="another simulator's run of the trace, as the yardstick")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with TemporaryDirectory() as out:
        simulate = [BIN / "haizead", "simulate", args.trace, "--hosts", args.hosts, "--out", out]
        simulate += ["--set", "scheduling.suspension=none"]
        commands: dict[str, Sequence[object]] = {"yardstick": shlex.split(args.against)} if args.against else {}
        for backfilling in ("off", "aggressive", "conservative"):
            commands[f"backfilling {backfilling}"] = [*simulate, "--set", f"scheduling.backfilling={backfilling}"]
        _print_ratios(best_times(commands, args.rounds))
    print()
    starts = {"bare Python": [sys.executable, "-c", "import xmlrpc.client"], "haizea": [str(BIN / "haizea"), "--help"]}
    _print_ratios(best_times(starts, 4 * args.rounds))


def _print_ratios(times: dict[str, float]) -> None:
    first = next(iter(times.values()))
    for name, seconds in times.items():
        print(f"{name:<26}{seconds:8.3f} s{seconds / first:8.1f} x")


if __name__ == "__main__":
    main()
