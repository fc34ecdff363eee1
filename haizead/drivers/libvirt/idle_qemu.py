"""A QEMU that never runs a guest, for what libvirt itself cannot do on a host."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import libvirt

from haizead.drivers.libvirt.libvirtd import Libvirtd, tolerating

MEMORY_MIB = 16


@contextmanager
def idle_qemu(libvirtd: Libvirtd, template: Element, name: str, devices: Iterable[Element] = ()) -> Iterator[Any]:
    connection = libvirtd.open()  # the domain goes with it, even if the daemon dies
    try:
        flags = libvirt.VIR_DOMAIN_START_PAUSED | libvirt.VIR_DOMAIN_START_AUTODESTROY
        domain = connection.createXML(_xml(template, name, devices), flags)
        try:
            yield domain
        finally:
            with tolerating(libvirt.VIR_ERR_NO_DOMAIN):
                domain.destroy()
    finally:
        connection.close()


def _xml(template: Element, name: str, own_devices: Iterable[Element]) -> str:
    """With all of the template that decides which user QEMU runs as."""
    root = Element("domain", type="qemu")
    SubElement(root, "name").text = name
    SubElement(root, "memory", unit="MiB").text = str(MEMORY_MIB)
    SubElement(SubElement(root, "os"), "type").text = "hvm"
    root.extend(map(deepcopy, template.findall("seclabel")))
    devices = SubElement(root, "devices")
    devices.extend(map(deepcopy, template.findall("devices/emulator")))
    SubElement(devices, "controller", type="usb", model="none")
    SubElement(devices, "memballoon", model="none")
    devices.extend(own_devices)
    return tostring(root, "unicode")
