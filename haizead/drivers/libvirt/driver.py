"""A site's VMs on one host.

A VM is a persistent domain from its first boot to its removal, so that it can be found while it is saved or off.
Nothing trusts that an earlier call failed or worked: each looks at the host first.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from math import ceil
from typing import Any, ClassVar, Self
from xml.etree.ElementTree import Element, fromstring, tostring

import libvirt

from haizead.drivers.catalogue import MIB, ImageFile
from haizead.drivers.host_driver import (
    HostCheck,
    HostDriver,
    HostError,
    HostFacts,
    HostSettings,
    Survey,
    VmSpec,
    VmState,
)
from haizead.drivers.libvirt.domain import (
    CONSOLE,
    MEMORY,
    NAMESPACE,
    OVERLAY,
    SEED,
    SYSTEM_DISK,
    Fate,
    Tag,
    domain_xml,
    read_template,
    relocated,
)
from haizead.drivers.libvirt.libvirtd import CHUNK, Libvirtd, tolerating
from haizead.drivers.libvirt.seed import seed_disk
from haizead.drivers.naming import Naming, site_of
from haizead.model.resources import DISK, NETWORK

COMPLETE = ".ok"  # an empty volume that vouches for an image, since a short upload ends without an error
AGENT_TIMEOUT_S = 2
EXIT_NOTICED_S = 1  # for libvirt to see that a QEMU process has gone
SHUTDOWN_OVER_S = 20  # for it to see off the process of a guest that has powered off
EXIT_POLL_S = 0.05


class LibvirtDriver(HostDriver):
    ADVICE: ClassVar = {
        "Failed to connect socket": "is libvirt installed and running there (libvirt-daemon-system)?",
        "Permission denied": "this user needs a key for that host, and a place in its group libvirt",
        "Host key verification failed": "add the host's key to this user's known_hosts",
        "Connection refused": "is its libvirt daemon, or its SSH server, running?",
    }

    def __init__(self, host: HostSettings) -> None:
        super().__init__(host)
        self._libvirtd = Libvirtd(host)
        self._template = read_template(host.template)

    def fingerprint(self) -> HostFacts:
        _, memory_mib, cpus, *_ = self._libvirtd.connection.getInfo()
        return HostFacts(cpus, memory_mib, self._libvirtd.pool().info()[3] // MIB, self._libvirtd.has_kvm())

    def check(self) -> HostCheck:
        template, connection, problems = self._template, self._libvirtd.connection, []
        if machine := next((each.get("machine") for each in template.findall("os/type")), None):
            try:
                connection.getDomainCapabilities(machine=machine)
            except libvirt.libvirtError as error:
                problems.append(f"the domain template's machine {machine}: {error}")
        for source in template.findall("devices/interface[@type='network']/source"):
            if (name := source.get("network")) not in connection.listNetworks():
                problems.append(f"the network {name} is not active: virsh net-start {name}; virsh net-autostart {name}")
        if template.get("type") == "kvm" and not self._libvirtd.has_kvm():
            problems.append("the domain template asks for KVM, which it lacks")
        return HostCheck(problems, template.get("type"))

    def survey(self, prefix: str) -> Survey:
        self._libvirtd.connect()
        naming, survey, volumes = Naming(site_of(prefix)), Survey({}, set(), set()), self._libvirtd.volumes()
        for name in volumes:
            if naming.vm_id(vm := name.partition(".")[0]):
                survey.vms[vm] = "gone"
            elif name.startswith(f"{prefix}image-"):
                survey.images.add(name.removesuffix(COMPLETE))
        for domain in self._libvirtd.connection.listAllDomains():
            with tolerating(libvirt.VIR_ERR_NO_DOMAIN):
                if not naming.vm_id(vm := domain.name()):
                    continue
                if not (tag := self._tag(domain)):
                    survey.vms.pop(vm, None)
                    continue
                idle: VmState = "saved" if vm + MEMORY in volumes else "gone"
                survey.vms[vm] = "running" if domain.isActive() else self._fate(domain, tag) or idle
                survey.images_in_use.add(tag.base)
        return survey

    def upload_image(self, image: str, file: ImageFile) -> int:
        if self._has_image(image):
            return 0
        with file.path.open("rb") as content:
            self._libvirtd.upload(image, iter(partial(content.read, CHUNK), b""), file.bytes)
        self._libvirtd.create(image + COMPLETE)
        return file.bytes

    def fetch_image(self, image: str, source: Self) -> int:
        if self._has_image(image):
            return 0
        size = self._libvirtd.copy_from(source._libvirtd, image)
        self._libvirtd.create(image + COMPLETE)
        return size

    def remove_image(self, image: str) -> None:
        self._libvirtd.delete([image + COMPLETE, image])

    def start(self, spec: VmSpec) -> None:
        domain, tag = self._find(spec.name)
        if tag and tag.boot == spec.boot and (domain.isActive() or self._fate(domain, tag)):
            return
        libvirtd, seed = self._libvirtd, seed_disk(spec)
        self.remove(spec.name)
        libvirtd.create(spec.name + OVERLAY, spec.disk_bytes, (spec.image, spec.image_format))
        libvirtd.upload(spec.name + SEED, [seed], len(seed))
        libvirtd.connection.defineXML(domain_xml(self._template, spec, libvirtd.has_kvm(), libvirtd.path)).create()

    def suspend(self, vm: str) -> bool:
        domain, tag = self._require(vm)
        was_active = bool(domain.isActive())
        if was_active:
            # The guest may power off first, or an earlier call that timed out may get there first.
            try:
                domain.save(self._libvirtd.path(vm + MEMORY))
            except libvirt.libvirtError:
                if not _comes_to_an_end(domain):
                    raise
        if self._fate(domain, tag):
            return was_active
        if vm + MEMORY in self._libvirtd.volumes():
            self._saved_xml(vm)
        else:
            self._record_fate(domain, tag, "gone")  # it crashed, which must not cost the lease's other VMs their work
        return was_active

    def resume(self, vm: str) -> bool:
        """A VM never runs while its save file exists, so old memory can never be restored over a newer disk."""
        domain, tag = self._require(vm)
        restores = not domain.isActive() and not self._fate(domain, tag)
        if restores:
            xml = relocated(self._saved_xml(vm), vm, self._libvirtd.path)
            self._libvirtd.connection.restoreFlags(
                self._libvirtd.path(vm + MEMORY), xml, libvirt.VIR_DOMAIN_SAVE_PAUSED
            )
        self._libvirtd.delete([vm + MEMORY])
        if domain.state()[0] == libvirt.VIR_DOMAIN_PAUSED:
            domain.resume()
        return restores

    def limit_io(self, vm: str, mib_per_s: Mapping[str, float]) -> None:
        """Holds a running VM to so many MiB/s on its system disk, and each way on each of its interfaces."""
        domain, live = self._require(vm)[0], libvirt.VIR_DOMAIN_AFFECT_LIVE
        domain.setBlockIoTune(SYSTEM_DISK, {"total_bytes_sec": ceil(mib_per_s.get(DISK, 0) * 2**20)}, live)
        if NETWORK in mib_per_s:
            rates = dict.fromkeys(("inbound.average", "outbound.average"), ceil(mib_per_s[NETWORK] * 2**10))
            for mac in fromstring(domain.XMLDesc()).iterfind("devices/interface/mac"):
                domain.setInterfaceParameters(mac.get("address"), rates, live)

    def image_of(self, vm: str) -> str:
        return self._require(vm)[1].base

    def fetch(self, vm: str, source: Self) -> int:
        domain, tag = source._require(vm)
        has_ended = source._fate(domain, tag)
        self.remove(vm)
        files = [CONSOLE] if has_ended else [OVERLAY, SEED, CONSOLE, MEMORY]
        size = sum(self._libvirtd.copy_from(source._libvirtd, vm + suffix) for suffix in files)
        xml = domain.XMLDesc(libvirt.VIR_DOMAIN_XML_INACTIVE | libvirt.VIR_DOMAIN_XML_SECURE)
        self._libvirtd.connection.defineXML(relocated(xml, vm, self._libvirtd.path))
        return size

    def shut_down(self, vm: str) -> bool:
        domain, tag = self._find(vm)
        if tag and domain.isActive():
            with suppress(libvirt.libvirtError):
                domain.shutdownFlags(libvirt.VIR_DOMAIN_SHUTDOWN_ACPI_POWER_BTN)
                return bool(domain.state()[0] == libvirt.VIR_DOMAIN_RUNNING)
        return False

    def kill(self, vm: str) -> None:
        domain, tag = self._find(vm)
        if tag:
            with tolerating(libvirt.VIR_ERR_NO_DOMAIN, libvirt.VIR_ERR_OPERATION_INVALID):
                domain.destroy()

    def remove(self, vm: str) -> None:
        domain, tag = self._find(vm)
        if domain and not tag:
            raise HostError(f"a domain that Haizea did not make is named {vm}")
        if domain:
            self.kill(vm)
            with tolerating(libvirt.VIR_ERR_NO_DOMAIN):
                if domain.isActive():
                    raise HostError(f"{domain.name()} is still running")
                domain.undefineFlags(libvirt.VIR_DOMAIN_UNDEFINE_NVRAM | libvirt.VIR_DOMAIN_UNDEFINE_MANAGED_SAVE)
        if files := [name for name in self._libvirtd.volumes() if name.partition(".")[0] == vm]:
            self._libvirtd.delete(files)

    def address(self, vm: str) -> str | None:
        """From the host's DHCP server, or else from the guest's agent, whose word is checked."""
        domain, tag = self._find(vm)
        sources = libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_LEASE, libvirt.VIR_DOMAIN_INTERFACE_ADDRESSES_SRC_AGENT
        for source in sources if tag else ():
            with suppress(libvirt.libvirtError, ValueError):
                domain.agentSetResponseTimeout(AGENT_TIMEOUT_S)
                interfaces = domain.interfaceAddresses(source).values()
                found = [ip_address(each["addr"]) for interface in interfaces for each in interface["addrs"] or ()]
                if usable := [each for each in found if not (each.is_loopback or each.is_link_local)]:
                    return str(min(usable, key=lambda each: each.version)).partition("%")[0]
        return None

    def _has_image(self, image: str) -> bool:
        if {image, image + COMPLETE} <= self._libvirtd.volumes().keys():
            return True
        self._libvirtd.delete([image + COMPLETE])
        return False

    def _find(self, vm: str) -> tuple[Any, Tag | None]:
        with tolerating(libvirt.VIR_ERR_NO_DOMAIN):
            domain = self._libvirtd.connection.lookupByName(vm)
            return domain, self._tag(domain)
        return None, None

    def _require(self, vm: str) -> tuple[Any, Tag]:
        domain, tag = self._find(vm)
        if not tag:
            raise HostError(f"{vm} is missing from {self.host.name}")
        return domain, tag

    def _tag(self, domain: Any) -> Tag | None:
        if not domain.isPersistent():
            return None
        with tolerating(libvirt.VIR_ERR_NO_DOMAIN_METADATA), suppress(KeyError, ValueError):
            xml = domain.metadata(libvirt.VIR_DOMAIN_METADATA_ELEMENT, NAMESPACE, libvirt.VIR_DOMAIN_AFFECT_CONFIG)
            tag = Tag.parse(xml)
            return tag if tag.site == site_of(domain.name()) else None
        return None

    def _fate(self, domain: Any, tag: Tag) -> Fate:
        if not tag.fate and domain.state() == [libvirt.VIR_DOMAIN_SHUTOFF, libvirt.VIR_DOMAIN_SHUTOFF_SHUTDOWN]:
            self._record_fate(domain, tag, "off")
            return "off"
        return tag.fate

    def _record_fate(self, domain: Any, tag: Tag, fate: Fate) -> None:
        xml = tostring(Element("vm", tag._replace(fate=fate).attributes()), "unicode")
        kind, where = libvirt.VIR_DOMAIN_METADATA_ELEMENT, libvirt.VIR_DOMAIN_AFFECT_CONFIG
        domain.setMetadata(kind, xml, "haizea", NAMESPACE, where)

    def _saved_xml(self, vm: str) -> str:
        """Fails for a save that is missing or was cut off."""
        xml: str = self._libvirtd.connection.saveImageGetXMLDesc(
            self._libvirtd.path(vm + MEMORY), libvirt.VIR_DOMAIN_SAVE_IMAGE_XML_SECURE
        )
        return xml


def _comes_to_an_end(domain: Any) -> bool:
    """A call fails as soon as QEMU goes away, and the domain looks active until libvirt has cleaned up after it."""
    began = time.monotonic()
    while True:
        # In this order, since the state moves on when the clean-up is over.
        patience = SHUTDOWN_OVER_S if domain.state()[0] == libvirt.VIR_DOMAIN_SHUTDOWN else EXIT_NOTICED_S
        if not domain.isActive():
            return True
        if time.monotonic() - began > patience:
            return False
        time.sleep(EXIT_POLL_S)
