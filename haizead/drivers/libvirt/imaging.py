"""Makes a VM's disk into an image: a second VM takes all of it into an overlay, and then boots to clean that."""

import time
from typing import Any
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import libvirt

from haizead.drivers.host_driver import HostError
from haizead.drivers.libvirt.domain import SYSTEM_DISK

CLEANED = b"haizea: this image is clean"  # clean.sh's last words
# A file system's block. qcow2 discards only whole clusters, so a larger one keeps the deleted keys beside a live file.
CLUSTER_BYTES = 4096
POLL_S = 0.2
_SYSTEM_DISK = f"devices/disk/target[@dev='{SYSTEM_DISK}']/.."


def over_disk(xml: str, path: str) -> str:
    """The domain with that disk between its overlay and its image, and cut off from all else."""
    root = fromstring(xml)
    devices, disk = root.find("devices"), root.find(_SYSTEM_DISK)
    assert devices is not None
    assert disk is not None
    devices[:] = [each for each in devices if each.tag not in ("interface", "hostdev", "filesystem")]
    (image,), (driver,) = disk.findall("backingStore"), disk.findall("driver")
    driver.set("discard", "unmap")  # so that what the guest has deleted leaves the image too
    between = Element("backingStore", type="file")
    SubElement(between, "format", type="qcow2")
    SubElement(between, "source", file=path)
    between.append(image)
    disk[list(disk).index(image)] = between
    return tostring(root, "unicode")


def flatten_and_clean(domain: Any, cleaning_s: int) -> None:
    """QEMU does the copying, because the pool cannot be surveyed while libvirt itself converts a volume."""
    domain.createWithFlags(libvirt.VIR_DOMAIN_START_PAUSED)
    domain.blockPull(SYSTEM_DISK)
    while domain.blockJobInfo(SYSTEM_DISK):
        time.sleep(POLL_S)
    if fromstring(domain.XMLDesc()).find(f"{_SYSTEM_DISK}/backingStore/source") is not None:
        raise HostError("its disk could not be copied; the host's pool may be full")
    if not cleaning_s:
        return
    domain.resume()
    give_up_at = time.monotonic() + cleaning_s
    while domain.isActive():
        if domain.state()[0] == libvirt.VIR_DOMAIN_PAUSED:
            raise HostError("its copy could not be cleaned, as the host's pool is full")
        if time.monotonic() > give_up_at:
            raise HostError(f"its copy did not boot and clean itself in {cleaning_s} s (enactment.boot_timeout)")
        time.sleep(POLL_S)
