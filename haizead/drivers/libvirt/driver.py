"""A site's VMs on one host.

A VM is a persistent domain from its first boot to its removal, so that it can be found while it is saved or off.
Nothing trusts that an earlier call failed or worked: each looks at the host first.
"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from math import ceil
from pathlib import Path
from socket import socket
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit
from xml.etree.ElementTree import fromstring

import libvirt

from haizead.drivers import probes
from haizead.drivers.catalogue import ImageFile
from haizead.drivers.host_driver import (
    DiskFacts,
    GuestKeys,
    HostCheck,
    HostDriver,
    HostError,
    HostFacts,
    HostSettings,
    Survey,
    VmSpec,
    VmState,
)
from haizead.drivers.libvirt import guest, imaging, interfaces, pci
from haizead.drivers.libvirt.domain import (
    CONSOLE,
    MEMORY,
    OVERLAY,
    SEED,
    SYSTEM_DISK,
    Fate,
    Tag,
    domain_xml,
    read_template,
    relocated,
)
from haizead.drivers.libvirt.fates import fate_of, fate_without_a_shutdown, record_fate, state_at_rest, tag_of
from haizead.drivers.libvirt.flushing import flush
from haizead.drivers.libvirt.libvirtd import Libvirtd, tolerating
from haizead.drivers.libvirt.pool import CHUNK, Pool, backing_of
from haizead.drivers.libvirt.seed import cleaning_seed, seed_disk
from haizead.drivers.libvirt.seed_updates import SeedUpdates
from haizead.drivers.libvirt.shutdowns import Shutdowns
from haizead.drivers.libvirt.ssh_transport import connect_to_loopback
from haizead.drivers.libvirt.way_out import WayOut
from haizead.drivers.naming import Naming, site_of
from haizead.model.resources import DISK, NETWORK

COMPLETE = ".ok"  # an empty volume that vouches for an image, since a short upload ends without an error
MARK = ".mark"
SYSTEM_LOGS = "/var/log/libvirt/qemu/haizea"  # under SELinux, libvirt may write logs nowhere else
LOG_TAIL = 65536
EXIT_NOTICED_S = 1  # for libvirt to see that a QEMU process has gone
SHUTDOWN_OVER_S = 20  # for it to see off the process of a guest that has powered off
EXIT_POLL_S = 0.05
_OUT_OF_DISK = [libvirt.VIR_DOMAIN_PAUSED, libvirt.VIR_DOMAIN_PAUSED_IOERROR]


class LibvirtDriver(HostDriver):
    ADVICE: ClassVar = {
        "Failed to connect socket": "is libvirt installed and running there (libvirt-daemon-system)?",
        "Permission denied": "this user needs a key for that host, and a place in its group libvirt",
        "Host key verification failed": "add the host's key to this user's known_hosts",
        "Connection refused": "is its libvirt daemon, or its SSH server, running?",
        "network backend 'user' is not compiled": "its QEMU lacks user networking, so give each image ssh: false",
        "multicast group": "it has no route for multicast, so give it a default route, or one for 224.0.0.0/4",
        "Cannot access storage file": "libvirt's user must be able to enter enactment.pool and each folder above it",
    }

    def __init__(self, host: HostSettings) -> None:
        super().__init__(host)
        self._libvirtd = Libvirtd(host)
        self._pool = Pool(self._libvirtd, host.pool)
        logs = host.log_pool or (SYSTEM_LOGS if urlsplit(host.uri).path == "/system" else host.pool)
        self._logs = self._pool if logs == host.pool else Pool(self._libvirtd, logs)
        self._shutdowns = Shutdowns(self._libvirtd)
        self._images_under: dict[str, str] = {}  # by disk, to save a call for each in every survey
        self._template = read_template(host.template)
        self._seeds = SeedUpdates(self._pool)
        self._way_out = WayOut(self._libvirtd, self._template)

    def fingerprint(self) -> HostFacts:
        _, memory_mib, cpus, *_ = self._libvirtd.connection.getInfo()
        return HostFacts(cpus, memory_mib, self._pool.free_mib(), self._libvirtd.has_kvm())

    def check(self) -> HostCheck:
        template, connection, problems = self._template, self._libvirtd.connection, []
        if machine := next((each.get("machine") for each in template.findall("os/type")), None):
            try:
                connection.getDomainCapabilities(machine=machine)
            except libvirt.libvirtError as error:
                problems.append(f"the domain template's machine {machine}: {error}")
        networks = template.findall("devices/interface[@type='network']/source")
        for source in networks if self.host.uses_template_network else ():
            if (name := source.get("network")) not in connection.listNetworks():
                problems.append(f"the network {name} is not active: virsh net-start {name}; virsh net-autostart {name}")
        if template.get("type") == "kvm" and not self._libvirtd.has_kvm():
            problems.append("the domain template asks for KVM, which it lacks")
        return HostCheck(problems, template.get("type"))

    def check_devices(self, devices: Sequence[Sequence[str]]) -> list[str]:
        return list(pci.problems_of(self._libvirtd.connection, devices))

    def survey(self, prefix: str) -> Survey:
        self._libvirtd.connect()
        self._shutdowns.listen()
        naming, volumes, marks = Naming(site_of(prefix)), self._pool.volumes(), set[str]()
        survey = Survey({}, set(), set(), set(), marks, self._pool.room())
        for name in volumes:
            if name.endswith(MARK) and name.startswith(prefix):
                marks.add(name.removesuffix(MARK))
            elif name.endswith(OVERLAY) and naming.disk_id(disk := name.removesuffix(OVERLAY)):
                survey.disks.add(disk)
            elif naming.vm_id(vm := name.partition(".")[0]):
                survey.vms[vm] = "gone"
            elif name.startswith(f"{prefix}image-"):
                survey.images.add(name.removesuffix(COMPLETE))
        for domain in self._libvirtd.connection.listAllDomains():
            with tolerating(libvirt.VIR_ERR_NO_DOMAIN):
                if not naming.vm_id(vm := domain.name()):
                    continue
                if not (tag := tag_of(domain)):
                    survey.vms.pop(vm, None)
                    survey.disks.discard(vm)
                    continue
                survey.vms[vm] = self._activity(domain) or self._rest(domain, tag, volumes)
                survey.images_in_use.add(tag.base)
                self._images_under[tag.disk] = tag.base
        self._images_under = {disk: image for disk, image in self._images_under.copy().items() if disk in survey.disks}
        for disk in survey.disks - self._images_under.keys():
            with tolerating(libvirt.VIR_ERR_NO_STORAGE_VOL):
                if backing := backing_of(volumes[disk + OVERLAY]):
                    self._images_under[disk] = backing[0]
        survey.images_in_use.update(self._images_under.copy().values())
        return survey

    def upload_image(self, image: str, file: ImageFile) -> int:
        if self._has_image(image, file.bytes):
            return 0
        with file.path.open("rb") as content:
            self._pool.upload(image, iter(partial(content.read, CHUNK), b""), file.bytes)
        self._flush({image: file.bytes})
        self._pool.create(image + COMPLETE)
        return file.bytes

    def fetch_image(self, image: str, source: Self) -> int:
        if self._has_image(image, source._pool.size(image) if image in source._pool.volumes() else 1):
            return 0
        size = self._copy_from(source, [image])
        self._pool.create(image + COMPLETE)
        return size

    def remove_image(self, image: str) -> None:
        self._pool.delete([image + COMPLETE, image])

    def image_under(self, disk: str) -> str:
        return self._pool.backing(disk + OVERLAY)[0]

    def fetch_disk(self, disk: str, source: Self) -> int:
        self._images_under[disk] = source.image_under(disk)
        return self._copy_from(source, [disk + OVERLAY])

    def remove_disk(self, disk: str) -> None:
        self._pool.delete([disk + MARK, disk + OVERLAY])

    def measure_disks(self, disks: Collection[str]) -> dict[str, DiskFacts]:
        found = self._pool.facts(disk + OVERLAY for disk in disks)
        return {name.removesuffix(OVERLAY): facts for name, facts in found.items()}

    def mark(self, name: str) -> None:
        if name + MARK not in self._pool.volumes():
            self._pool.create(name + MARK)

    def unmark(self, name: str) -> None:
        self._pool.delete([name + MARK])

    def start(self, spec: VmSpec) -> None:
        domain, tag = self._find(spec.name)
        if tag and (tag.boot, tag.disk) == (spec.boot, spec.disk) and (domain.isActive() or self._fate(domain, tag)):
            return
        self._shutdowns.listen()
        seed = seed_disk(spec)
        self.remove(spec.name)
        if spec.reuses_disk:
            image, image_format = self._pool.backing(spec.disk + OVERLAY)
            spec = spec._replace(image=image, image_format=image_format)
        else:
            self._pool.create(spec.disk + OVERLAY, spec.disk_bytes, (spec.image, spec.image_format))
        self._images_under[spec.disk] = spec.image
        self._pool.write_safely(spec.name + SEED, seed)
        xml = domain_xml(self._template, spec, self._libvirtd.has_kvm(), self._path)
        self._libvirtd.connection.defineXML(xml).create()

    def suspend(self, vm: str) -> bool:
        domain, tag = self._require(vm)
        was_active = bool(domain.isActive())
        if was_active:
            # The guest may power off first, or an earlier call that timed out may get there first.
            try:
                domain.save(self._path(vm + MEMORY))
            except libvirt.libvirtError:
                if not _comes_to_an_end(domain):
                    raise
        if self._fate(domain, tag):
            return was_active
        if vm + MEMORY in self._pool.volumes():
            self._saved_xml(vm)
        else:
            # That must not cost the lease's other VMs their work.
            record_fate(domain, tag, fate_without_a_shutdown(domain))
        return was_active

    def resume(self, vm: str) -> bool:
        """A VM never runs while its save file exists, so old memory can never be restored over a newer disk."""
        domain, tag = self._require(vm)
        restores = not domain.isActive() and (not self._fate(domain, tag) or self._is_saved(domain, tag))
        if restores:
            self._shutdowns.listen()
            source = interfaces.device_source(fromstring(_definition(domain)))
            xml = relocated(
                self._saved_xml(vm), vm, self._paths_of(domain), None if source is None else source.get("dev")
            )
            self._libvirtd.connection.restoreFlags(self._path(vm + MEMORY), xml, libvirt.VIR_DOMAIN_SAVE_PAUSED)
        self._pool.delete([vm + MEMORY])
        if domain.state()[0] == libvirt.VIR_DOMAIN_PAUSED:
            self._way_out.settle(domain)  # one that an earlier release booted comes back open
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
        files = [tag.disk + OVERLAY, vm + SEED, vm + MEMORY]
        if source._fate(domain, tag) and not source._is_saved(domain, tag):  # its disk may have been left behind
            files = [name for name in files[:2] if name in source._pool.volumes()]
        self.remove(vm)
        size = self._copy_from(source, files)
        if vm + CONSOLE in (logs := source._logs_of(domain)).volumes():
            size += self._logs.copy_from(logs, vm + CONSOLE)
        self._libvirtd.connection.defineXML(relocated(_definition(domain), vm, self._path))
        return size

    def shut_down(self, vm: str) -> bool:
        domain, tag = self._find(vm)
        if tag and domain.isActive():
            with suppress(libvirt.libvirtError):
                self._shutdowns.note_own_press(vm)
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
        for pool in dict.fromkeys((self._logs, self._pool)):  # a survey finds only what is left in the second
            pool.delete_files_of(vm, but=(vm + OVERLAY, vm + MARK))

    def address(self, vm: str) -> str | None:
        domain, tag = self._find(vm)
        return (tag.address or guest.address(domain)) if tag else None

    def connect_ssh(self, vm: str) -> socket | None:
        port = guest.ssh_port(self._require(vm)[0])
        return connect_to_loopback(self.host, port) if port else None

    def connect_console(self, vm: str) -> socket:
        if fromstring(self._require(vm)[0].XMLDesc()).find("devices/serial[@type='pty']") is None:
            raise HostError("it was booted with no terminal, so its console can only be read, with 'haizea log'")
        return guest.connect_console(self._libvirtd.open(), vm)

    def console_log(self, vm: str) -> bytes:
        return self._logs_of(self._require(vm)[0]).tail(vm + CONSOLE, LOG_TAIL)

    def keep_off(self, vm: str) -> None:
        record_fate(*self._require(vm), "stopped")

    def power_on(self, vm: str) -> None:
        domain, tag = self._require(vm)
        if domain.state() == _OUT_OF_DISK:
            domain.resume()
        elif not domain.isActive():
            if self._is_saved(domain, tag):
                raise HostError(f"{vm} is suspended")
            self._pool.delete([vm + MEMORY])
            self._seeds.catch_up(domain)
            domain.create()
            self._way_out.settle(domain)
        if tag.fate:
            record_fate(domain, tag, "")

    def set_keys(self, vm: str, keys: GuestKeys) -> bool:
        domain, tag = self._find(vm)
        return not tag or self._seeds.set_keys(domain, keys)

    def way_out_leads_back_in(self, prefix: str) -> bool:
        return self._way_out.leads_back_in(prefix)

    def set_way_out(self, prefix: str, is_open: bool) -> None:
        self._way_out.set(prefix, is_open)

    def use_device(self, vm: str, device: str) -> None:
        domain = self._require(vm)[0]
        self._libvirtd.connection.defineXML(relocated(_definition(domain), vm, self._paths_of(domain), device))

    def copy_for_image(self, vm: str, copy: str, cleaning_s: int) -> int:
        original, tag = self._require(vm)
        if original.isActive():
            raise HostError(f"{vm} is still running")
        disk, (_, memory_kib, _, vcpus, _) = tag.disk + OVERLAY, original.info()
        # The domain puts the disk in between. One that has moved names its image by another host's path.
        self._pool.create(copy + OVERLAY, self._pool.capacity(disk), self._pool.backing(disk), imaging.CLUSTER_BYTES)
        seed = cleaning_seed(copy, imaging.cluster_bytes(self._libvirtd.connection, self._path(copy + OVERLAY)))
        self._pool.upload(copy + SEED, [seed], len(seed))
        spec = VmSpec(copy, 1, "", f"An image of {vm}", vcpus, memory_kib // 1024, copy, 0, *self._pool.backing(disk))
        xml = imaging.over_disk(
            domain_xml(self._template, spec, self._libvirtd.has_kvm(), self._path), self._path(disk)
        )
        try:
            imaging.flatten_and_clean(self._libvirtd.connection.defineXML(xml), cleaning_s)
            if cleaning_s:
                imaging.require_cleaned(probes.console_text(self, copy))
        finally:
            self.remove(copy)
        return self._pool.size(copy + OVERLAY)

    def download_disk(self, disk: str, path: Path) -> None:
        with path.open("wb") as file:
            file.writelines(self._pool.download(disk + OVERLAY))

    def refresh_guest(self, vm: str) -> None:
        guest.set_clock(domain := self._require(vm)[0])
        guest.renew_addresses(domain)

    def _path(self, volume: str) -> str:
        return (self._logs if volume.endswith(CONSOLE) else self._pool).path(volume)

    def _paths_of(self, domain: Any) -> Callable[[str], str]:
        """Where the files of a VM that is on this host are."""
        return self._pool.path if self._logs_of(domain) is self._pool else self._path

    def _rest(self, domain: Any, tag: Tag, volumes: Collection[str]) -> VmState:
        return state_at_rest(domain, self._fate(domain, tag), volumes)

    def _is_saved(self, domain: Any, tag: Tag) -> bool:
        return self._rest(domain, tag, self._pool.volumes()) == "saved"

    def _logs_of(self, domain: Any) -> Pool:
        """A VM keeps the place that it was booted with."""
        return self._pool if self._pool.path(domain.name() + CONSOLE) in domain.XMLDesc() else self._logs

    def _activity(self, domain: Any) -> VmState | None:
        if not domain.isActive():
            return None
        self._shutdowns.note_running(domain.name())
        return "paused" if domain.state() == _OUT_OF_DISK else "running"

    def _has_image(self, image: str, size: int) -> bool:
        """A marker that was written ahead of its image may have outlasted that in a power cut."""
        if {image, image + COMPLETE} <= self._pool.volumes().keys() and self._pool.size(image) >= size:
            return True
        self._pool.delete([image + COMPLETE])
        return False

    def _copy_from(self, source: Self, volumes: Sequence[str]) -> int:
        sizes = {name: self._pool.copy_from(source._pool, name) for name in volumes}
        self._flush(sizes)
        return sum(sizes.values())

    def _flush(self, sizes: Mapping[str, int]) -> None:
        flush(self._libvirtd, self._template, {self._pool.path(name): size for name, size in sizes.items()})

    def _find(self, vm: str) -> tuple[Any, Tag | None]:
        with tolerating(libvirt.VIR_ERR_NO_DOMAIN):
            domain = self._libvirtd.connection.lookupByName(vm)
            return domain, tag_of(domain)
        return None, None

    def _require(self, vm: str) -> tuple[Any, Tag]:
        domain, tag = self._find(vm)
        if not tag:
            raise HostError(f"{vm} is missing from {self.host.name}")
        return domain, tag

    def _fate(self, domain: Any, tag: Tag) -> Fate:
        return fate_of(domain, tag, self._shutdowns)

    def _saved_xml(self, vm: str) -> str:
        """Fails for a save that is missing or was cut off."""
        xml: str = self._libvirtd.connection.saveImageGetXMLDesc(
            self._path(vm + MEMORY), libvirt.VIR_DOMAIN_SAVE_IMAGE_XML_SECURE
        )
        return xml


def _definition(domain: Any) -> str:
    return str(domain.XMLDesc(libvirt.VIR_DOMAIN_XML_INACTIVE | libvirt.VIR_DOMAIN_XML_SECURE))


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
