"""Checks the options of the built-in policies."""

from math import inf


def option(name: str, value: object, least: float, most: float = inf) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not least <= value <= most:
        limits = f"at least {least}" if most == inf else f"from {least} to {most}"
        raise ValueError(f"the option {name} must be a number {limits}, not {value!r}")
    return value
