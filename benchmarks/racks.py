"""Puts a lab's hosts in racks, and gives a third of its requests a rule."""

import json
from pathlib import Path
from random import Random
from typing import Any

from haizead.model import hostnames

RACK_SIZE = 20


def add_rules(folder: Path) -> None:
    config = json.loads((folder / "site.yaml").read_text())
    hosts = [(name, group) for group in config["site"]["hosts"] for name in hostnames.expand(group["names"])]
    racks = [f"r{number // RACK_SIZE + 1}" for number in range(len(hosts))]
    config["site"]["hosts"] = [
        group | {"names": name, "labels": {"rack": rack}} for (name, group), rack in zip(hosts, racks, strict=True)
    ]
    (folder / "site.yaml").write_text(json.dumps(config))
    random, requests = Random(0), list(map(json.loads, (folder / "requests.jsonl").read_text().splitlines()))
    for request in requests[::3]:
        request |= _rule(random, [*dict.fromkeys(racks)], request["vms"])
    (folder / "requests.jsonl").write_text("".join(f"{json.dumps(request)}\n" for request in requests))


def _rule(random: Random, racks: list[str], vms: int) -> dict[str, Any]:
    rules: list[dict[str, Any]] = [
        {"where": {"rack": random.sample(racks, min(100, -(-len(racks) // 2)))}},
        {"spread": "rack" if vms <= len(racks) else "host"},
        {"together": "rack"},
        {"exclusive": True},
    ]
    return random.choice(rules)
