"""A sweep's runs, from a YAML grid."""

import json
from collections.abc import Iterator
from itertools import product
from math import prod
from os.path import expanduser
from pathlib import Path
from typing import Any, NamedTuple

from haizead.config.configuration import Config
from haizead.config.files import load_config, read_yaml
from haizead.config.policies import ROLES, Policy, module_file, policy_name
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.validation import Check, list_of, quoted, record, validate

MOST_RUNS = 100_000


class SweepRun(NamedTuple):
    """One run of a sweep."""

    labels: dict[str, str]  # what tells it from the others
    arguments: list[str]  # of `haizead simulate`
    inputs: list[Path]  # it is run again if these change
    ini: str = ""  # the text of its configuration, if it has one of its own
    has_chance: bool = False  # a seed makes a difference to it


def _one_or_more(check: Check) -> Check:
    return lambda value: list_of(check, MOST_RUNS)(value if isinstance(value, list) else [value])


def _axes(tree: object, above: str = "") -> dict[str, list[object]]:
    """Keys may be dotted or nested."""
    if not isinstance(tree, dict):
        raise ValueError(f"must map settings to lists of values, not {quoted(tree)}")
    axes: dict[str, list[object]] = {}
    for key, value in tree.items():
        if value in (None, []):
            raise ValueError(f"{above}{key} has no value")
        given = value if isinstance(value, list) else [value]
        axes |= _axes(value, f"{above}{key}.") if isinstance(value, dict) else {f"{above}{key}": given}
    return axes


_GRID = record(
    {
        "config": values.path,
        "hosts": _one_or_more(values.whole_number(1)),
        "workloads": _one_or_more(_one_or_more(values.path)),
        "settings": _axes,
        "seeds": _one_or_more(values.whole_number()),
    }
)


def read_grid(path: Path) -> list[SweepRun]:
    grid = validate(_GRID, read_yaml(path) or {}, str(path))
    axes = {name: grid[f"{name}s"] for name in ("workload", "host") if f"{name}s" in grid}
    for key in grid.get("settings", ()):
        if key in ("workload", "host", "seed") or ("seeds" in grid and key.endswith(".seed")):
            raise InputError(
                f"{path}: settings.{key}: give it under {key.rpartition('.')[2]}s alone, not under settings"
            )
    axes |= grid.get("settings", {}) | ({"seed": grid["seeds"]} if "seeds" in grid else {})
    if prod(map(len, axes.values())) > MOST_RUNS:
        raise InputError(f"{path}: a sweep has at most {MOST_RUNS:,} runs")
    folder = path.resolve().parent
    try:
        return [_run(folder, grid, dict(zip(axes, choice, strict=True))) for choice in product(*axes.values())]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _run(folder: Path, grid: dict[str, Any], choice: dict[str, Any]) -> SweepRun:
    labels = {"hosts" if key == "host" else key: _label(key, value) for key, value in choice.items()}
    files, hosts, seed = (choice.pop(key, None) for key in ("workload", "host", "seed"))
    base = folder / Path(expanduser(grid["config"])) if "config" in grid else None
    settings = [f"{key}={json.dumps(value)}" for key, value in choice.items()]
    config = load_config(base, settings)
    settings += (seeding := [] if seed is None else [*_seeding(config, seed)])
    paths = [folder / Path(expanduser(name)) for name in files or ()]
    arguments = [*map(str, paths), *(f"--set={each}" for each in settings)]
    arguments += [f"--config={base}"] * bool(base) + [f"--hosts={hosts}"] * bool(hosts)
    options = config.workload
    modules = (module_file(policy_name(each), base and base.parent) for each in config.policies().values())
    others = [base, options.annotations, options.images, *modules]
    return SweepRun(labels, arguments, [*(paths or options.files), *sorted(filter(None, others))], "", bool(seeding))


def _seeding(config: Config, seed: int) -> Iterator[str]:
    if config.is_simulated and config.has_random_failures:
        yield f"enactment.seed={seed}"
    if config.workload.generate:
        yield f"workload.generate.seed={seed}"
    for role, chosen in config.policies().items():
        name, options = chosen if isinstance(chosen, Policy) else (chosen, {})
        if (role, name) == ("pricing", "random") or "seed" in options:
            seeded = Policy(name, options | {"seed": seed})
            yield f"{ROLES[role].section}.{ROLES[role].key}={json.dumps(seeded._asdict())}"


def _label(key: str, value: Any) -> str:
    if key == "workload":
        return "+".join(value)
    return json.dumps(value) if isinstance(value, dict | list) else str(value)
