"""Reads the values of flags. An error names the flag."""

import time
from argparse import Namespace
from collections.abc import Callable, Mapping
from datetime import datetime
from os.path import expanduser
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from haizea.common.durations import parse_duration
from haizea.common.times import parse_time

if TYPE_CHECKING:
    from haizea.common.flags import Flag

LONGEST_FILE = 2**17  # twice what the daemon takes, so that it refuses a longer one

T = TypeVar("T")


def flag_of(field: str, flag: "Flag") -> str:
    return flag.name or f"--{field.replace('_', '-')}"


def fields_from(flags: Mapping[str, "Flag"], args: Namespace, earlier: Mapping[str, object]) -> dict[str, object]:
    """Of those flags that are given. Pairs are laid over the `earlier` value of their field."""
    fields: dict[str, object] = {}
    for field, flag in flags.items():
        if (given := getattr(args, field)) is None:
            continue
        name = flag_of(field, flag)
        if flag.takes == "file":
            fields[field] = read_text(name, given)
        elif flag.takes == "duration":
            if given:
                fields[field] = span(name, given)
        elif flag.takes == "pairs":
            own = earlier.get(field)
            fields[field] = (own if isinstance(own, dict) else {}) | mapping(name, given, flag.example)
        else:
            fields[field] = given
    return fields


def moment(where: str, text: str, past: bool = False, after: str | None = None) -> str:
    """A weekday or a time of day alone is the next one `after` a moment that this function has given."""
    earliest = datetime.fromisoformat(after).timestamp() if after and after != "now" else None
    return _parse(where, lambda text: parse_time(text, time.time(), past, earliest), text)


def span(where: str, text: str) -> int:
    return _parse(where, parse_duration, text)


def conditions(pairs: list[str]) -> dict[str, str | list[str]]:
    """Of `--where`. Values of one label, after commas or in further flags, are alternatives."""
    from haizea.common.spelling import tidy_key

    found: dict[str, list[str]] = {}
    for pair in pairs:
        label, _, values = pair.partition("=")
        if not label.strip() or not values.strip() or "=" in values or label.endswith(("!", "<", ">")):
            raise ValueError(f"--where: {pair!r} is not one LABEL=VALUE, such as rack=r1 or rack=r1,r2")
        label = tidy_key(label)
        found.setdefault(label, []).extend([values] if label == "host" else values.split(","))
    return {label: values[0] if len(values) == 1 else values for label, values in found.items()}


def mapping(flag: str, pairs: list[str], example: str) -> dict[str, str]:
    if bare := [pair for pair in pairs if "=" not in pair]:
        raise ValueError(f"{flag}: {bare[0]!r} is not KEY=VALUE, such as {example}")
    return dict(pair.split("=", 1) for pair in pairs)


def read_text(flag: str, path: str) -> str:
    try:
        with Path(expanduser(path)).open(encoding="utf-8-sig") as file:
            return file.read(LONGEST_FILE)
    except OSError as error:
        raise ValueError(f"{flag}: {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{flag}: {path}: not text in UTF-8") from None


def _parse(where: str, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from None
