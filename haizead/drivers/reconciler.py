"""Holds each survey of a host against what should be there, whichever driver made it."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from twisted.python.failure import Failure

from haizead.drivers.catalogue import Catalogue, catalogue_image
from haizead.drivers.monitor import HostMonitor
from haizead.drivers.naming import Naming, Vm, VmId
from haizead.drivers.protocol import DiskHome, IoLimit, Supervisor

log = logging.getLogger(__name__)


class Reconciler:
    """Sets the I/O limits of running VMs, reports guests that have ended, and removes what no one owns.

    Nothing else deletes a disk.
    """

    def __init__(
        self,
        supervisor: Supervisor,
        hosts: Mapping[str, HostMonitor],
        naming: Naming,
        catalogue: Catalogue,
        seconds: Callable[[], float],
    ) -> None:
        self._seconds = seconds
        self._supervisor = supervisor
        self._hosts = hosts
        self._naming = naming
        self._catalogue = catalogue
        self._acting: Counter[int] = Counter()
        self._acted_at: dict[int, float] = {}  # by lease
        self._changed_at: dict[str, float] = {}  # by host
        self._spared: set[str] = set()
        self._limits: dict[str, dict[VmId, IoLimit]] = {}  # those that are set, by host
        self._cannot_limit: set[str] = set()  # the hosts of which that has been logged

    @contextmanager
    def acting_on(self, lease_id: int) -> Iterator[None]:
        """Surveys that begin before the block ends say nothing of the lease."""
        self._acting[lease_id] += 1
        try:
            yield
        finally:
            self._acting -= Counter([lease_id])
            self._acted_at[lease_id] = self._seconds()

    @contextmanager
    def sparing(self, host: HostMonitor, *names: str) -> Iterator[None]:
        """For what the daemon makes for its own use. It goes when the block ends, or else after a restart."""
        self._spared.update(names)
        try:
            yield
        finally:
            self._spared.difference_update(names)
            host.survey_soon()

    def note_change(self, host: str) -> None:
        """A survey that began sooner may have missed a disk, and so the image under it."""
        self._changed_at[host] = self._seconds()

    def is_survey_fresh(self, host: HostMonitor | None, lease_id: int) -> bool:
        return host is not None and not self._acting[lease_id] and host.surveyed_at > self._acted_at.get(lease_id, 0)

    async def reconcile(self, host: HostMonitor) -> bool:
        """Returns whether no stale VM is left there."""
        live = self._supervisor.live_leases()
        self._acted_at = {key: time for key, time in self._acted_at.items() if key in live}
        self._limit_io(host)
        for lease_id, vms in self._supervisor.running_leases(host.name).items():
            if (wish := self._supervisor.on_poweroff(lease_id)) != "end":
                self._undo_power_offs(host, vms, host.driver.power_on if wish == "restart" else host.driver.keep_off)
            self._notice_exit(lease_id, vms, ends_when_off=wish == "end")
        stale, disks, images = self._stale_vms(host), self._stale_disks(host), self._unwanted_images(host)
        if not stale and not disks and not images:
            return True
        # Only what is on disk counts: a restart may yet undo the rest, and nothing undoes a deletion.
        if not await self._supervisor.all_saved():
            return False
        stale &= self._stale_vms(host)
        disks &= set() if stale else self._stale_disks(host)  # a stale VM may have one open
        removals: dict[str, Callable[[str], None]] = dict.fromkeys(stale, host.driver.remove)
        removals |= dict.fromkeys(disks, host.driver.remove_disk)
        removals |= dict.fromkeys(images & self._unwanted_images(host), host.driver.remove_image)
        pending = {
            name: host.calls.make(name, partial(remove, name), 4 * host.timeout, urgent=True).addErrback(_log_failure)
            for name, remove in removals.items()
            if not host.calls.is_busy(name)
        }
        removed = {name for name, outcome in pending.items() if await outcome is None}
        if removed & (stale | disks):
            host.survey_soon()  # their disk or their image may be free now
        return stale <= removed

    def _stale_vms(self, host: HostMonitor) -> set[str]:
        found = set(filter(None, map(self._naming.vm_id, host.survey.vms)))
        for lease_id in {vm.lease for vm in found}:
            found -= self._supervisor.vms_allowed(host.name, lease_id)
        return set(map(self._naming.vm, found)) - self._spared

    def _stale_disks(self, host: HostMonitor) -> set[str]:
        """A spare copy goes only when the one that counts has been seen: a restored backup may be wrong about that."""
        found = {name: disk for name in host.survey.disks - self._spared if (disk := self._naming.disk_id(name))}
        homes = {stem: self._supervisor.disk_homes(stem) for stem in {disk.stem for disk in found.values()}}

        def is_stale(name: str, home: DiskHome | None) -> bool:
            if not home or host.name in home:
                return not home
            keeper = self._hosts.get(home.host)
            return keeper is not None and keeper.health == "up" and name in keeper.survey.disks

        return {name for name, disk in found.items() if is_stale(name, homes[disk.stem].get(disk.number))}

    def _unwanted_images(self, host: HostMonitor) -> set[str]:
        """A host may well delete an image from under a running VM."""
        unused = host.survey.images - host.survey.images_in_use - self._spared
        spare = [image for image in unused if not host.calls.is_busy(image)]
        if not spare or host.surveyed_at <= self._changed_at.get(host.name, 0):
            return set()
        needed, cached = self._supervisor.images_wanted(host.name)
        unwanted = {image for image in spare if not image.startswith(tuple(map(self._naming.image_stem, needed)))}
        for image_id in cached:
            with suppress(OSError):
                unwanted.discard(self._naming.image(catalogue_image(self._catalogue, image_id)))
        return unwanted

    def _undo_power_offs(self, host: HostMonitor, vms: Sequence[Vm], call: Callable[[str], None]) -> None:
        for vm in vms:
            name = self._naming.vm(vm.id)
            is_off = vm.host == host.name and host.survey.vms.get(name) == "off"
            if is_off and self.is_survey_fresh(host, vm.id.lease) and not host.calls.is_busy(name):
                made = host.calls.make(name, partial(call, name), 4 * host.timeout)
                made.addErrback(lambda failure: log.warning("After a power-off: %s", failure.getErrorMessage()))

    def _notice_exit(self, lease_id: int, vms: Sequence[Vm], ends_when_off: bool) -> None:
        if all(self.is_survey_fresh(self._hosts.get(vm.host), lease_id) for vm in vms):
            states = {self._hosts[vm.host].survey.vms.get(self._naming.vm(vm.id), "gone") for vm in vms}
            if states.isdisjoint(("running", "paused", "stopped")) and (ends_when_off or "off" not in states):
                self._supervisor.report_exit(lease_id, powered_off=states == {"off"})

    def _limit_io(self, host: HostMonitor) -> None:
        """A survey follows every start and stop, which is when shares change."""
        running = set(filter(None, map(self._naming.vm_id, host.running_vms())))
        limits = self._limits[host.name] = {
            vm: old for vm, old in self._limits.get(host.name, {}).items() if vm in running
        }
        for lease_id in {vm.lease for vm in running}:
            for vm, limit in self._supervisor.io_limits(host.name, lease_id).items():
                if vm in running and limits.get(vm) != limit:
                    limits[vm], name = limit, self._naming.vm(vm)
                    call = host.calls.make(name, partial(host.driver.limit_io, name, limit.mib_per_s), host.timeout)
                    call.addErrback(self._limit_failed, host.name, vm)

    def _limit_failed(self, failure: Failure, host: str, vm: VmId) -> None:
        """It is tried again after the next survey."""
        self._limits[host].pop(vm, None)
        if host not in self._cannot_limit:
            self._cannot_limit.add(host)
            log.warning("Cannot limit the I/O of lease %d: %s", vm.lease, failure.getErrorMessage())


def _log_failure(failure: Failure) -> str:
    log.warning("Cannot clean up: %s", failure.getErrorMessage())
    return failure.getErrorMessage()
