"""The workloads that a command is given, and those that it writes."""

import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from haizea.common.terminal import printable
from haizead.cli.output import output, warn
from haizead.config.configuration import Config
from haizead.config.files import load_config
from haizead.config.overrides import is_about_hosts
from haizead.formats.errors import InputError
from haizead.formats.sections import checks_of
from haizead.formats.validation import validate
from haizead.simulation.setup import workload_of
from haizead.workloads.options import Options
from haizead.workloads.reading import format_by_name
from haizead.workloads.workload import Workload


def config_for(args: Namespace, load: Callable[[Path | None, Sequence[str]], Config] = load_config) -> Config:
    config = load(args.config, args.set).with_keys("workload", **given_flags(args, Options))
    warn(config.warnings)
    if getattr(args, "hosts", None) and any(is_about_hosts(each.partition("=")[0]) for each in args.set):
        warn(["--set site.hosts has no effect with --hosts"])
    return config


def given_flags(args: Namespace, section: type) -> dict[str, Any]:
    return {
        key: validate(check, value, f"--{key.replace('_', '-')}")
        for key, check in checks_of(section).items()
        if (value := getattr(args, key, None)) is not None
    }


def workload_for(paths: Sequence[Path], config: Config) -> Workload:
    workload = workload_of(paths, config)
    for sentence in workload.columns:
        print(printable(sentence), file=sys.stderr)
    warn(workload.warnings)
    return workload


def write_as(workload: Workload, kind: str | None, out: Path | None) -> None:
    from haizead.workloads.writing import CANNOT_HOLD, write_workload

    if (kind := kind or (format_by_name(out) if out else "jsonl")) not in CANNOT_HOLD:
        raise InputError(
            f"workloads are written as {', '.join(CANNOT_HOLD)}; say which with --to, or by the name in --out"
        )
    if out and {".tsv", ".psv", ".xls", ".xlsx"} & set(out.suffixes):
        raise InputError(f"{out}: a table is written with commas, so name it .csv")
    with output(out) as file:
        lost = write_workload(workload, kind, file)
    warn(
        f"{kind} cannot hold the field {name}, which {count:,} of the leases have"
        for name, count in sorted(lost.items())
    )
    skipped = "".join(f"; {count:,} skipped ({why})" for why, count in workload.skipped.items())
    print(f"Leases written: {len(workload.arrivals):,}{skipped}.", file=sys.stderr)
