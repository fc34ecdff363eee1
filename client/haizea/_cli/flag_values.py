"""Reads the values of flags. An error names the flag."""

import time
from collections.abc import Callable
from datetime import datetime
from os.path import expanduser
from pathlib import Path
from typing import TypeVar

from haizea.common.durations import parse_duration
from haizea.common.spelling import tidy_key
from haizea.common.times import parse_time

LONGEST_FILE = 2**17  # twice what the daemon takes, so that it refuses a longer one

T = TypeVar("T")


def flag_of(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def moment(where: str, text: str, past: bool = False, after: str | None = None) -> str:
    """A weekday or a time of day alone is the next one `after` a moment that this function has given."""
    earliest = datetime.fromisoformat(after).timestamp() if after and after != "now" else None
    return _parse(where, lambda text: parse_time(text, time.time(), past, earliest), text)


def span(where: str, text: str) -> int:
    return _parse(where, parse_duration, text)


def conditions(pairs: list[str]) -> dict[str, str | list[str]]:
    """Of `--where`. Values of one label, after commas or in further flags, are alternatives."""
    found: dict[str, list[str]] = {}
    for pair in pairs:
        label, _, values = pair.partition("=")
        if not label.strip() or not values.strip() or "=" in values or label.endswith(("!", "<", ">")):
            raise ValueError(f"--where: {pair!r} is not one LABEL=VALUE, such as rack=r1 or rack=r1,r2")
        label = tidy_key(label)
        found.setdefault(label, []).extend([values] if label == "host" else values.split(","))
    return {label: values[0] if len(values) == 1 else values for label, values in found.items()}


def tags(pairs: list[str]) -> dict[str, str]:
    if bare := [pair for pair in pairs if "=" not in pair]:
        raise ValueError(f"--tag: {bare[0]!r} is not KEY=VALUE, such as job=nightly")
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
