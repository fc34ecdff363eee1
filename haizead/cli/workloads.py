"""The workloads that a command is given."""

from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from haizead.cli.output import warn
from haizead.formats.config import Config, load_config
from haizead.formats.errors import InputError
from haizead.formats.validation import Check, validate
from haizead.formats.workloads.options import KEYS
from haizead.formats.workloads.reading import read_workloads
from haizead.formats.workloads.workload import Workload


def config_for(args: Namespace, load: Callable[[Path | None, Sequence[str]], Config] = load_config) -> Config:
    config = load(args.config, args.set)
    config.values["workload"] |= given_flags(args, KEYS)
    warn(config.warnings)
    return config


def given_flags(args: Namespace, checks: Mapping[str, Check]) -> dict[str, Any]:
    return {
        key: validate(check, value, f"--{key.replace('_', '-')}")
        for key, check in checks.items()
        if (value := getattr(args, key, None)) is not None
    }


def workload_for(paths: Sequence[Path], config: Config) -> Workload:
    if not (paths := paths or config.workload_files()) and "generate" not in config.values["workload"]:
        raise InputError("name a workload, such as etc/workloads/week.swf")
    workload = read_workloads(paths, config.workload_options())
    warn(workload.warnings)
    return workload
