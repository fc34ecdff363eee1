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
from haizead.config.inputs import files_of
from haizead.config.overrides import is_about_hosts, steps_of
from haizead.config.policies import ROLES, Policy
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.validation import Check, list_of, named, quoted, record, validate

MOST_RUNS = 100_000
NAME = "name"  # the label that a named variant gives its runs


class SweepRun(NamedTuple):
    """One run of a sweep."""

    labels: dict[str, str]  # what tells it from the others
    arguments: list[str]  # of `haizead simulate`
    inputs: list[Path]  # it is run again if these change
    ini: str = ""  # the text of its configuration, if it has one of its own
    has_chance: bool = False  # a seed makes a difference to it


def _one_or_more(check: Check) -> Check:
    return lambda value: list_of(check, MOST_RUNS)(value if isinstance(value, list) else [value])


def _dotted(tree: object, above: str = "", whole_policies: bool = False) -> dict[str, object]:
    """Keys may be dotted or nested."""
    if not isinstance(tree, dict):
        raise ValueError(f"must map settings to their values, not {quoted(tree)}")
    found: dict[str, object] = {}
    for key, value in tree.items():
        name = ".".join(steps_of(f"{above}{key}"))
        if value in (None, [], {}):
            raise ValueError(f"{name} has no value")
        is_nested = isinstance(value, dict) and not (whole_policies and "use" in value)
        below = _dotted(value, f"{name}.", whole_policies) if is_nested else {name: value}
        if twice := found.keys() & below.keys():
            raise ValueError(f"{min(twice)} is given twice")
        found |= below
    return found


def _axes(tree: object) -> dict[str, list[object]]:
    return {key: value if isinstance(value, list) else [value] for key, value in _dotted(tree).items()}


def _variants(tree: object) -> Any:
    variants = named(lambda settings: _dotted(settings, whole_policies=True), MOST_RUNS)(tree)
    if not variants or not all(name.strip() and name.isprintable() for name in variants):
        raise ValueError("must give each variant a name, as in {easy: {scheduling.suspension: none}}")
    return variants


_GRID = record(
    {
        "config": values.path,
        "hosts": _one_or_more(values.whole_number(1)),
        "workloads": _one_or_more(_one_or_more(values.path)),
        "variants": _variants,
        "settings": _axes,
        "seeds": _one_or_more(values.whole_number()),
    }
)


def read_grid(path: Path) -> list[SweepRun]:
    grid = validate(_GRID, read_yaml(path) or {}, str(path))
    for place, problem in _clashes(grid):
        raise InputError(f"{path}: {place}: {problem}")
    axes = {name: grid[f"{name}s"] for name in ("workload", "host") if f"{name}s" in grid}
    if "variants" in grid:
        axes[NAME] = list(grid["variants"])
    axes |= grid.get("settings", {})
    if "seeds" in grid:
        axes["seed"] = grid["seeds"]
    if prod(map(len, axes.values())) > MOST_RUNS:
        raise InputError(f"{path}: a sweep has at most {MOST_RUNS:,} runs")
    folder = path.resolve().parent
    try:
        return [_run(folder, grid, dict(zip(axes, choice, strict=True))) for choice in product(*axes.values())]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _clashes(grid: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The settings that another part of the grid would make void, each with what to do."""
    settings = grid.get("settings", {})
    groups = {"settings": settings} | {f"variants.{name}": own for name, own in grid.get("variants", {}).items()}
    for group, keys in groups.items():
        for key in keys:
            place, steps = f"{group}.{key}", key.lower().split(".")
            if key == NAME:
                yield place, "names go under variants, each with its settings"
            elif key in ("workload", "host", "seed") or ("seeds" in grid and steps[-1] == "seed"):
                yield place, f"give it under {steps[-1]}s alone"
            elif "hosts" in grid and is_about_hosts(key):
                yield place, "the grid's hosts would replace these, so leave one of the two out"
            elif "workloads" in grid and steps[:2] == ["workload", "files"]:
                yield place, "the grid's workloads would replace these, so leave one of the two out"
            elif keys is not settings and key in settings:
                yield place, "is under settings too, so leave one of the two out"


def _run(folder: Path, grid: dict[str, Any], choice: dict[str, Any]) -> SweepRun:
    labels = {"hosts" if key == "host" else key: _label(key, value) for key, value in choice.items()}
    files, hosts, name, seed = (choice.pop(key, None) for key in ("workload", "host", NAME, "seed"))
    base = folder / Path(expanduser(grid["config"])) if "config" in grid else None
    if name:
        choice = grid["variants"][name] | choice
    wholes_first = sorted(choice, key=lambda key: key.count("."))  # or a whole would wipe out what is set within it
    settings = [f"{key}={json.dumps(choice[key])}" for key in wholes_first]
    config = load_config(base, settings)
    settings += (seeding := [] if seed is None else [*_seeding(config, seed)])
    paths = [folder / Path(expanduser(name)) for name in files or ()]
    arguments = [*map(str, paths), *(f"--set={each}" for each in settings)]
    if base:
        arguments.append(f"--config={base}")
    if hosts:
        arguments.append(f"--hosts={hosts}")
    return SweepRun(labels, arguments, [*(paths or config.workload.files), *files_of(config)], "", bool(seeding))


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
