"""The `resources` of a host or a VM."""

import re

from haizead.formats import values
from haizead.formats.validation import Check, mapping_of, quoted, taking
from haizead.model.resources import BANDWIDTHS, CORE, Resources, resources_of

MAX_RESOURCE_KINDS = 32


def resources(least: int) -> Check:
    """`least` is the smallest amount allowed of anything but CPU and memory, which are always above zero."""
    amounts = mapping_of(lambda name: _bad_name if name == "vms" else amount_of(name, least))

    @taking(
        "object", additionalProperties={"type": ["number", "string", "null"]}, examples=[{"cpu": 2, "memory": "4GiB"}]
    )
    def check(value: object) -> Resources:
        if isinstance(value, dict) and len(value) > MAX_RESOURCE_KINDS:
            raise ValueError(f"must name at most {MAX_RESOURCE_KINDS} resources")
        return resources_of({name: amount for name, amount in amounts(value).items() if amount})

    return check


def amount_of(name: str, least: int) -> Check:
    if not re.fullmatch(r"[a-z][a-z0-9_.]{0,63}", name):
        return _bad_name
    if name in BANDWIDTHS:
        return values.bandwidth(least)
    return {"cpu": _cpu, "memory": values.size(1), "disk": values.size(least)}.get(name) or values.whole_number(least)


def _cpu(value: object) -> int:
    hundredths = values.decimal(value) * CORE
    if hundredths <= 0:
        raise ValueError(f"must be more than zero, not {value}")
    if hundredths > values.LARGEST or abs(hundredths - round(hundredths)) > 1e-6 or not round(hundredths):
        raise ValueError(f"must be cores in steps of 0.01, such as 2 or 0.5, not {quoted(value)}")
    return round(hundredths)


def _bad_name(_: object) -> None:
    raise ValueError("a resource's name is a letter followed by letters, digits, dots or underscores, and not vms")
