"""Writes a crowded lab: three generations of hosts that many VMs share, and requests for about all that they have."""

import json
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

HOUR_S, DAY_S = 3600, 86400
GRID_S = 900  # which starts and durations lie on
OWN_MAKER = (sys.executable, __file__)

# Each has its share of the hosts, and the cores and GiB of one.
GENERATIONS = {"old": (0.4, 24, 96), "mid": (0.4, 64, 384), "new": (0.2, 128, 768)}
# Cores and GiB, and how often they are asked for.
VM_SHAPES = {(1, 4): 2, (2, 4): 3, (4, 8): 3, (6, 48): 2, (8, 32): 3, (12, 24): 2, (20, 80): 1}
MOST_VMS = 40
PROJECTS = ("chemistry", "courses", "genomics", "vision")
IMAGES_MIB = {"base": 2048, "desktop": 6144, "solver": 4096, "training": 8192}

Fields = dict[str, Any]


class Lab(NamedTuple):
    hosts: int
    hours: int = 24
    load: float = 1.0  # the core-hours asked for, over those that the hosts have
    seed: int = 1
    mixed: bool = False

    def write(self, folder: Path, maker: Sequence[str] = OWN_MAKER) -> Path:
        """The folder gets site.yaml, which is JSON too, and requests.jsonl."""
        flags = [f"--{name}={getattr(self, name)}" for name in ("hosts", "hours", "load", "seed")]
        if self.mixed:
            flags.append("--mixed")
        subprocess.run([*maker, str(folder), *flags], check=True)
        return folder


def _host_counts(lab: Lab) -> dict[str, int]:
    return {name: max(1, round(share * lab.hosts)) for name, (share, _, _) in GENERATIONS.items()}


def _cores(lab: Lab) -> int:
    return sum(hosts * GENERATIONS[name][1] for name, hosts in _host_counts(lab).items())


def _configuration(lab: Lab) -> Fields:
    counts = _host_counts(lab)
    hosts = [
        {"names": f"{name}[1-{counts[name]}]", "resources": {"cpu": cores, "memory": 1024 * gib}}
        for name, (_, cores, gib) in GENERATIONS.items()
    ]
    sharing = {
        "projects": {name: {"quota": {"cpu": _cores(lab) * 2 // 5}} for name in PROJECTS},
        "images": {"staging": "multicast", "bandwidth": 10_000, "cache": 16_384},
    }
    return {"site": {"hosts": hosts}} | (sharing if lab.mixed else {})


def _requests(lab: Lab) -> Iterator[Fields]:
    """Reservations, all asked for a day before the first. In a mixed lab, some become other kinds."""
    random, core_seconds = Random(lab.seed), 0
    for number in count(1):
        if core_seconds >= lab.load * _cores(lab) * lab.hours * HOUR_S:
            return
        [(cores, gib)] = random.choices(list(VM_SHAPES), list(VM_SHAPES.values()))
        vms, duration = int((MOST_VMS + 1) ** random.random()), GRID_S * round(random.triangular(2, 40, 8))
        start = DAY_S + random.randrange(0, lab.hours * HOUR_S, GRID_S)
        core_seconds += vms * cores * duration
        request = {"name": str(number), "arrival": 0, "start": start, "duration": duration, "vms": vms}
        request["resources"] = {"cpu": cores, "memory": 1024 * gib}
        yield _varied(request, random) if lab.mixed else request


def _varied(request: Fields, random: Random) -> Fields:
    image, size = random.choice(list(IMAGES_MIB.items()))
    request |= {"project": random.choice(PROJECTS), "image": {"id": image, "size": size}}
    if (draw := random.random()) < 0.3:
        request["arrival"] = request.pop("start")
    elif draw < 0.42:
        request["deadline"] = request["start"] + random.randint(2, 4) * request["duration"]
    return request


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    for name, default in (("hosts", 100), ("hours", 24), ("load", 1.0), ("seed", 1)):
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parser.add_argument("--mixed", action="store_true", help="with other kinds of lease, images, projects and quotas")
    options = vars(parser.parse_args())
    folder, lab = options.pop("folder"), Lab(**options)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "site.yaml").write_text(json.dumps(_configuration(lab)))
    with (folder / "requests.jsonl").open("w") as lines:
        lines.writelines(f"{json.dumps(request)}\n" for request in _requests(lab))


if __name__ == "__main__":
    main()
