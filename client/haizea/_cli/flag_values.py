"""Reads the values of flags. An error names the flag."""

import time
from collections.abc import Callable
from datetime import datetime
from os.path import expanduser
from pathlib import Path
from typing import TypeVar

from haizea._durations import parse_duration
from haizea._times import parse_time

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
