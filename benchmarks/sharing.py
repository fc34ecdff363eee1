"""What packing gains and loses against DRF, and what locality gains against tight packing."""

import json
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.timing import BIN, seconds_for

HOSTS = 16
HOST = {"cpu": 16, "memory": 65536}
Requests = Iterator[dict[str, Any]]


def unlike_projects(random: Random) -> Requests:
    """Four projects queue 200 single VMs each at once: heavy on CPU, heavy on memory, large, and small."""
    shapes = {"cpu": ((4, 10), (2, 8)), "memory": ((1, 3), (20, 44)), "large": ((6, 12), (24, 48))}
    for _ in range(200):
        for project, (cpu, gib) in (shapes | {"small": ((1, 4), (2, 16))}).items():
            resources = {"cpu": random.randint(*cpu), "memory": 1024 * random.randint(*gib)}
            yield {"project": project, "resources": resources, "duration": random.randint(600, 3600)}


def readers(random: Random) -> Requests:
    """800 VMs, one every 10 s on average, each of which reads input that three hosts hold."""
    arrival = 0.0
    for _ in range(800):
        arrival += random.expovariate(1 / 10)
        rate, hosts = random.randint(40, 120), [f"node{number}" for number in random.sample(range(1, HOSTS + 1), 3)]
        resources = {"cpu": 2, "memory": 4096, "disk_bandwidth": rate, "network_bandwidth": rate}
        duration = random.randint(600, 1800)
        yield {"arrival": int(arrival), "resources": resources, "input_hosts": hosts, "duration": duration}


def simulate(requests: Requests, host: dict[str, int], scheduling: dict[str, object]) -> Any:
    site = {"hosts": [{"names": f"node[1-{HOSTS}]", "resources": host}]}
    with TemporaryDirectory() as scratch:
        workload, config = Path(scratch, "workload.jsonl"), Path(scratch, "haizea.yaml")
        workload.write_text("".join(json.dumps(request) + "\n" for request in requests))
        config.write_text(json.dumps({"site": site, "scheduling": scheduling | {"suspension": "none"}}))
        seconds_for([BIN / "haizead", "simulate", workload, "--config", config, "--out", scratch])
        return json.loads(Path(scratch, "summary.json").read_text())


def compare(
    workload: Callable[[Random], Requests],
    host: dict[str, int],
    rows: dict[str, dict[str, Any]],
    figure: str,
    seeds: int,
) -> None:
    print(f"\n| | makespan | against the first | {figure} |\n|---|--:|--:|--:|")
    first = 0.0
    for label, scheduling in rows.items():
        runs = [simulate(workload(Random(seed)), host, scheduling) for seed in range(seeds)]
        makespan, other = (fmean(run[name] for run in runs) for name in ("makespan", figure))
        first = first or makespan
        print(f"| {label} | {makespan:,.0f} s | {makespan / first - 1:+.1%} | {other:,.{3 if other <= 1 else 0}f} |")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="the figures are means over this many workloads")
    seeds = parser.parse_args().seeds
    orders: dict[str, dict[str, Any]] = {"drf": {"queue_order": "drf"}}
    for fairness in (0.5, 0):
        orders[f"packing, fairness {fairness}"] = {"queue_order": {"use": "packing", "options": {"fairness": fairness}}}
    for backfilling in ("off", "aggressive"):
        rows = {
            f"{name}; backfilling {backfilling}": row | {"backfilling": backfilling} for name, row in orders.items()
        }
        compare(unlike_projects, HOST, rows, "fairness_index", seeds)
    for factor in (1, 2):
        choices = {
            f"{name}, io_overbooking {factor}": {"host_selection": name, "io_overbooking": factor}
            for name in ("tight", "locality")
        }
        compare(readers, HOST | {"disk_bandwidth": 400, "network_bandwidth": 400}, choices, "mean_wait", seeds)


if __name__ == "__main__":
    main()
