"""PCI devices that are passed through to VMs."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, fromstring

_PARTS = ("domain", "bus", "slot", "function")
_BRIDGE = "0x0604"  # the class of device that may share an IOMMU group with any other


def add_host_devices(devices: Element, addresses: Sequence[str]) -> None:
    """libvirt takes each from its driver on the host, and refuses one that another domain has."""
    for address in addresses:
        source = SubElement(SubElement(devices, "hostdev", mode="subsystem", type="pci", managed="yes"), "source")
        SubElement(
            source, "address", dict(zip(_PARTS, (f"0x{part}" for part in re.split("[:.]", address)), strict=True))
        )


def problems_of(connection: Any, devices: Sequence[Sequence[str]]) -> Iterator[str]:
    """Each device is the functions that one VM gets together. The IOMMU cannot divide a group between two owners."""
    found = (fromstring(each.XMLDesc()).find("capability[@type='pci']") for each in connection.listAllDevices())
    present = {
        _address({part: each.findtext(part, "0") for part in _PARTS}): each for each in found if each is not None
    }
    for functions in devices:
        for address in functions:
            if address not in present:
                yield f"it has no PCI device {address}; 'lspci -D' lists them"
            elif (group := present[address].find("iommuGroup")) is None:
                yield f"{address} is in no IOMMU group; turn the IOMMU on in the firmware and the kernel's command line"
            elif others := sorted(_end_points(group, present) - {*functions}):
                joined = "+".join([*functions, *others])
                advice = f"list it as {joined} if they are one card, or else give it another slot"
                yield f"{address} shares IOMMU group {group.get('number')} with {', '.join(others)}; {advice}"
                break


def _end_points(group: Element, present: dict[str, Element]) -> set[str]:
    members = (_address(each.attrib) for each in group.iter("address"))
    return {
        each for each in members if each not in present or not present[each].findtext("class", "").startswith(_BRIDGE)
    }


def _address(parts: dict[str, str]) -> str:
    return "{:04x}:{:02x}:{:02x}.{:x}".format(*(int(parts[name], 0) for name in _PARTS))
