"""Lengths of time as people write them."""

import re

_UNITS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
_TERM = r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?([a-z]+),? ?"


def parse_duration(text: str) -> int:
    """Seconds, from `90m`, `1h30m`, `1.5 hours`, `01:30:00` or `2-12:00:00`. A bare number is not accepted here."""
    spelled = " ".join(text.lower().split())
    if clock := re.fullmatch(r"(?:([0-9]{1,9})[-:])?([0-9]{1,9}):([0-5][0-9]):([0-5][0-9])(?:\.0+)?", spelled):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    if pair := re.fullmatch(r"([0-9]{1,9}):([0-9]{2})", spelled):
        first, second = map(int, pair.groups())
        raise ValueError(f"{text!r} is ambiguous: write {first}h{second}m or {first}m{second}s")
    if re.fullmatch(r"[0-9.]+", spelled):
        raise ValueError(f"{text!r} has no unit: write {spelled}s, {spelled}m or {spelled}h")
    if spelled.startswith("-"):
        raise ValueError(f"must be more than zero, not {text!r}")
    terms = re.findall(_TERM, spelled) if re.fullmatch(f"(?:{_TERM})+", spelled) else []
    if not terms or any(unit not in _UNITS for _, unit in terms):
        raise ValueError(f"{text[:40]!r} is not a duration such as 90m, 1h30m, 2d or 01:30:00")
    total = round(sum(float(number) * _UNITS[unit] for number, unit in terms), 6)
    if total % 1:
        raise ValueError(f"{text!r} is not a whole number of seconds")
    return int(total)


def format_duration(seconds: int) -> str:
    parts = []
    for unit in "dhms":
        count, seconds = divmod(seconds, _UNITS[unit])
        if count:
            parts.append(f"{count}{unit}")
    return "".join(parts) or "0s"
