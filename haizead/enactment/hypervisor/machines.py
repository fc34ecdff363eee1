"""A site's VMs on one host.

A VM is a persistent domain from its first boot to its removal, so that it can be found while it is saved or off.
Nothing trusts that an earlier call failed or worked: each looks at the host first.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from math import ceil
from typing import Any, Literal, NamedTuple
from xml.etree.ElementTree import Element, fromstring, tostring

import libvirt

from haizead.enactment.hypervisor import images
from haizead.enactment.hypervisor.domain import NAMESPACE, SYSTEM_DISK, Fate, Spec, Tag, domain_xml, relocated
from haizead.enactment.hypervisor.naming import CONSOLE, MEMORY, OVERLAY, SEED, Naming, VmId
from haizead.enactment.hypervisor.node import HostError, Node, tolerating
from haizead.model.resources import DISK, NETWORK

Condition = Literal["running", "saved", "off", "gone"]
AGENT_TIMEOUT_S = 2
EXIT_NOTICED_S = 1  # for libvirt to see that a QEMU process has gone
SHUTDOWN_OVER_S = 20  # for it to see off the process of a guest that has powered off
EXIT_POLL_S = 0.05


class Survey(NamedTuple):
    vms: dict[VmId, Condition]  # those of which only files are left too
    bases: set[str]
    bases_in_use: set[str]


class Machines:
    def __init__(self, node: Node, naming: Naming) -> None:
        self.node = node
        self._naming = naming

    def survey(self) -> Survey:
        self.node.connect()
        naming, survey = self._naming, Survey({}, set(), set())
        volumes = self.node.volumes()
        for name in volumes:
            if vm := naming.vm_of(name):
                survey.vms[vm] = "gone"
            elif base := naming.base_of(name):
                survey.bases.add(base)
        for domain in self.node.connection.listAllDomains():
            with tolerating(libvirt.VIR_ERR_NO_DOMAIN):
                if not (vm := naming.vm_of(domain.name())):
                    continue
                if not (tag := self._tag(domain)):
                    survey.vms.pop(vm, None)
                    continue
                idle: Condition = "saved" if domain.name() + MEMORY in volumes else "gone"
                survey.vms[vm] = "running" if domain.isActive() else self._fate(domain, tag) or idle
                survey.bases_in_use.add(tag.base)
        return survey

    def start(self, vm: VmId, spec: Spec, template: Element) -> None:
        node = self.node
        domain, tag = self._find(vm)
        if tag and tag.boot == spec.tag.boot and (domain.isActive() or self._fate(domain, tag)):
            return
        self.remove(vm)
        node.create(spec.name + OVERLAY, spec.disk_bytes, (spec.tag.base, spec.base_format))
        node.upload(spec.name + SEED, [spec.seed], len(spec.seed))
        node.connection.defineXML(domain_xml(template, spec, node.has_kvm(), node.path)).create()

    def suspend(self, vm: VmId) -> bool:
        """Returns whether it had anything to do."""
        domain, tag = self._require(vm)
        was_active = bool(domain.isActive())
        if was_active:
            # The guest may power off first, or an earlier call that timed out may get there first.
            try:
                domain.save(self._memory_path(vm))
            except libvirt.libvirtError:
                if not _comes_to_an_end(domain):
                    raise
        if self._fate(domain, tag):
            return was_active
        if self._naming.vm(vm) + MEMORY in self.node.volumes():
            self._saved_xml(vm)
        else:
            self._seal(domain, tag, "gone")  # it crashed, which must not cost the lease's other VMs their work
        return was_active

    def resume(self, vm: VmId) -> bool:
        """A VM never runs while its save file exists, so old memory can never be restored over a newer disk."""
        domain, tag = self._require(vm)
        restores = not domain.isActive() and not self._fate(domain, tag)
        if restores:
            xml = relocated(self._saved_xml(vm), self._naming.is_ours, self.node.path)
            self.node.connection.restoreFlags(self._memory_path(vm), xml, libvirt.VIR_DOMAIN_SAVE_PAUSED)
        self.node.delete([self._naming.vm(vm) + MEMORY])
        if domain.state()[0] == libvirt.VIR_DOMAIN_PAUSED:
            domain.resume()
        return restores

    def limit(self, vm: VmId, shares: Mapping[str, float]) -> None:
        """Holds a running VM to so many MiB/s on its system disk, and each way on each of its interfaces."""
        domain, live = self._require(vm)[0], libvirt.VIR_DOMAIN_AFFECT_LIVE
        domain.setBlockIoTune(SYSTEM_DISK, {"total_bytes_sec": ceil(shares.get(DISK, 0) * 2**20)}, live)
        if NETWORK in shares:
            rates = dict.fromkeys(("inbound.average", "outbound.average"), ceil(shares[NETWORK] * 2**10))
            for mac in fromstring(domain.XMLDesc()).iterfind("devices/interface/mac"):
                domain.setInterfaceParameters(mac.get("address"), rates, live)

    def base_of(self, vm: VmId) -> str:
        return self._require(vm)[1].base

    def fetch(self, vm: VmId, source: "Machines") -> int:
        """Copies a saved VM here, and returns its size. The original stays until the move is on record."""
        name = self._naming.vm(vm)
        domain, tag = source._require(vm)
        has_ended = source._fate(domain, tag)
        self.remove(vm)
        files = [CONSOLE] if has_ended else [OVERLAY, SEED, CONSOLE, MEMORY]
        size = sum(images.copy(source.node, self.node, name + suffix) for suffix in files)
        xml = domain.XMLDesc(libvirt.VIR_DOMAIN_XML_INACTIVE | libvirt.VIR_DOMAIN_XML_SECURE)
        self.node.connection.defineXML(relocated(xml, self._naming.is_ours, self.node.path))
        return size

    def ask_to_stop(self, vm: VmId) -> bool:
        """Returns whether it was still running. A guest is free to ignore the request."""
        domain, tag = self._find(vm)
        if tag and domain.isActive():
            with suppress(libvirt.libvirtError):
                domain.shutdownFlags(libvirt.VIR_DOMAIN_SHUTDOWN_ACPI_POWER_BTN)
                return bool(domain.state()[0] == libvirt.VIR_DOMAIN_RUNNING)
        return False

    def destroy(self, vm: VmId) -> None:
        domain, tag = self._find(vm)
        if tag:
            with tolerating(libvirt.VIR_ERR_NO_DOMAIN, libvirt.VIR_ERR_OPERATION_INVALID):
                domain.destroy()

    def remove(self, vm: VmId) -> None:
        domain, tag = self._find(vm)
        if domain and not tag:
            raise HostError(f"a domain that Haizea did not make is named {self._naming.vm(vm)}")
        if domain:
            self.destroy(vm)
            with tolerating(libvirt.VIR_ERR_NO_DOMAIN):
                if domain.isActive():
                    raise HostError(f"{domain.name()} is still running")
                domain.undefineFlags(libvirt.VIR_DOMAIN_UNDEFINE_NVRAM | libvirt.VIR_DOMAIN_UNDEFINE_MANAGED_SAVE)
        if files := [name for name in self.node.volumes() if self._naming.vm_of(name) == vm]:
            self.node.delete(files)

    def address(self, vm: VmId) -> str | None:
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

    def _find(self, vm: VmId) -> tuple[Any, Tag | None]:
        with tolerating(libvirt.VIR_ERR_NO_DOMAIN):
            domain = self.node.connection.lookupByName(self._naming.vm(vm))
            return domain, self._tag(domain)
        return None, None

    def _require(self, vm: VmId) -> tuple[Any, Tag]:
        domain, tag = self._find(vm)
        if not tag:
            raise HostError(f"{self._naming.vm(vm)} is missing from {self.node.name}")
        return domain, tag

    def _tag(self, domain: Any) -> Tag | None:
        if not domain.isPersistent():
            return None
        with tolerating(libvirt.VIR_ERR_NO_DOMAIN_METADATA), suppress(KeyError, ValueError):
            xml = domain.metadata(libvirt.VIR_DOMAIN_METADATA_ELEMENT, NAMESPACE, libvirt.VIR_DOMAIN_AFFECT_CONFIG)
            tag = Tag.parse(xml)
            return tag if tag.site == self._naming.site_id else None
        return None

    def _fate(self, domain: Any, tag: Tag) -> Fate:
        if not tag.fate and domain.state() == [libvirt.VIR_DOMAIN_SHUTOFF, libvirt.VIR_DOMAIN_SHUTOFF_SHUTDOWN]:
            self._seal(domain, tag, "off")
            return "off"
        return tag.fate

    def _seal(self, domain: Any, tag: Tag, fate: Fate) -> None:
        xml = tostring(Element("vm", tag._replace(fate=fate).attributes()), "unicode")
        kind, where = libvirt.VIR_DOMAIN_METADATA_ELEMENT, libvirt.VIR_DOMAIN_AFFECT_CONFIG
        domain.setMetadata(kind, xml, "haizea", NAMESPACE, where)

    def _memory_path(self, vm: VmId) -> str:
        return self.node.path(self._naming.vm(vm) + MEMORY)

    def _saved_xml(self, vm: VmId) -> str:
        """Fails for a save that is missing or was cut off."""
        xml: str = self.node.connection.saveImageGetXMLDesc(
            self._memory_path(vm), libvirt.VIR_DOMAIN_SAVE_IMAGE_XML_SECURE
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
