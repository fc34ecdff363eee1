"""The welfare that each ranking of the auction reaches on each case, beside T-Salloc's own and the offline bound.

A case is a JSON file with `pools` and `vm_types` as [cpu, GiB], `requests` as [id, arrival, runtime, relative deadline,
VMs of each type, bid] in ticks, `last_tick`, and the recorded `original` and `offline` results.
"""

import json
import math
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.timing import BIN, seconds_for
from haizead.config.policies import ROLES

TICK_S = 300


def welfare(case: dict[str, Any], ranking: str) -> float:
    """Of the leases that start by the last tick. All that start finish on time."""
    hosts = [{"names": f"pool{number}", "resources": _shape(*pool)} for number, pool in enumerate(case["pools"])]
    config = {"site": {"hosts": hosts}, "scheduling": {"queue_order": "auction"}}
    with TemporaryDirectory() as scratch:
        settings, workload = Path(scratch, "site.yaml"), Path(scratch, "bids.jsonl")
        settings.write_text(json.dumps(config | {"auction": {"ranking": ranking, "round": TICK_S}}))
        workload.write_text("\n".join(map(json.dumps, _bids(case))))
        seconds_for([BIN / "haizead", "simulate", workload, "--config", settings, "--out", scratch])
        leases = [json.loads(line) for line in Path(scratch, "leases.jsonl").read_text().splitlines()]
    won = [lease for lease in leases if lease["state"] == "done" and lease["start"] <= case["last_tick"] * TICK_S]
    return float(sum(lease["bid"] for lease in won))


def _bids(case: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A bundle must be on one host, so it becomes one VM. It holds that host for whole ticks."""
    for _, arrival, runtime, deadline, bundle, bid in case["requests"]:
        sizes = [[count * amount for amount in vm] for count, vm in zip(bundle, case["vm_types"], strict=True)]
        patience, ticks = math.floor(round(deadline - runtime, 9)), math.ceil(runtime)
        if patience >= 0:
            times = {"arrival": arrival, "duration": ticks, "deadline": arrival + patience + ticks}
            request = {"resources": _shape(*map(sum, zip(*sizes, strict=True))), "bid": bid, "preemptible": False}
            yield request | {name: value * TICK_S for name, value in times.items()}


def _shape(cpu: int, gib: int) -> dict[str, int]:
    return {"cpu": cpu, "memory": 1024 * gib}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, nargs="+")
    rankings = list(ROLES["ranking"].built_in)
    paths = parser.parse_args().cases
    print("| Case |", " | ".join([*rankings, "original TSRA, on time", "bound"]), "|")
    print("|---" + "|--:" * (len(rankings) + 2) + "|")
    for path in paths:
        case = json.loads(path.read_text())
        recorded = case["original"]["tsra"]["on_time_welfare"], case["offline"]["on_time"]["welfare"]
        figures = [*(welfare(case, ranking) for ranking in rankings), *recorded]
        print(f"| {path.stem} |", " | ".join(f"{figure:,.0f}" for figure in figures), "|", flush=True)


if __name__ == "__main__":
    main()
