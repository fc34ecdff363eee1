"""The PCI devices that a host gives to VMs."""

import re
from collections import Counter

from haizead.formats.resources import resources
from haizead.formats.validation import list_of, mapping_of, quoted
from haizead.model.resources import BANDWIDTHS
from haizead.model.site import Devices

MOST_DEVICES = 256  # of one resource on one host
_ADDRESS = re.compile(r"(?:0{0,4}([0-9a-f]{4}):)?([0-9a-f]{2}:[01][0-9a-f]\.[0-7])")


def _device(value: object) -> str:
    """As lspci or nvidia-smi prints it. A card with several functions has them all, joined by plus signs."""
    found = [
        _ADDRESS.fullmatch(part.strip().lower()) for part in (value if isinstance(value, str) else "").split("+", 8)
    ]
    if not all(found):
        raise ValueError(f'must be a PCI address such as "0000:3b:00.0", not {quoted(value)}')
    return "+".join(f"{each[1] or '0000'}:{each[2]}" for each in found if each)


_LIST = list_of(_device, MOST_DEVICES)
_BY_RESOURCE = mapping_of(lambda _: lambda value: tuple(_LIST(value if isinstance(value, list) else [value])))


def host_devices(value: object) -> Devices:
    given = _BY_RESOURCE(value)
    if shared := given.keys() & {"cpu", "memory", "disk", *BANDWIDTHS}:
        raise ValueError(f"{min(shared)} is not a resource that comes in devices")
    resources(least=0)(dict.fromkeys(given, 1))
    counts = Counter(address for devices in given.values() for device in devices for address in device.split("+"))
    if twice := [address for address, count in counts.items() if count > 1]:
        raise ValueError(f"{twice[0]} is listed twice")
    return tuple(sorted(given.items()))
