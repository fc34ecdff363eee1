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
from haizead.drivers.protocol import IoLimit, Supervisor

log = logging.getLogger(__name__)


class Reconciler:
    """Sets the I/O limits of running VMs, reports guests that have ended, and removes what no lease owns."""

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

    def is_survey_fresh(self, host: HostMonitor | None, lease_id: int) -> bool:
        return host is not None and not self._acting[lease_id] and host.surveyed_at > self._acted_at.get(lease_id, 0)

    async def reconcile(self, host: HostMonitor) -> bool:
        """Returns whether no stale VM is left there."""
        live = self._supervisor.live_leases()
        self._acted_at = {key: time for key, time in self._acted_at.items() if key in live}
        self._limit_io(host)
        for lease_id, vms in self._supervisor.running_leases(host.name).items():
            self._notice_exit(lease_id, vms)
        stale, images = self._stale_vms(host), self._unwanted_images(host)
        if not stale and not images:
            return True
        # Only what is on disk counts: a restart may yet undo the rest, and nothing undoes a deletion.
        if not await self._supervisor.all_saved():
            return False
        stale &= self._stale_vms(host)
        removals: dict[str, Callable[[str], None]] = dict.fromkeys(stale, host.driver.remove)
        removals |= dict.fromkeys(images & self._unwanted_images(host), host.driver.remove_image)
        pending = {
            name: host.calls.make(name, partial(remove, name), 4 * host.timeout, urgent=True).addErrback(_log_failure)
            for name, remove in removals.items()
            if not host.calls.is_busy(name)
        }
        removed = {name for name, outcome in pending.items() if await outcome is None}
        if removed & stale:
            host.survey_soon()  # their image may be free now
        return stale <= removed

    def _stale_vms(self, host: HostMonitor) -> set[str]:
        found = set(filter(None, map(self._naming.vm_id, host.survey.vms)))
        for lease_id in {vm.lease for vm in found}:
            found -= self._supervisor.vms_allowed(host.name, lease_id)
        return set(map(self._naming.vm, found))

    def _unwanted_images(self, host: HostMonitor) -> set[str]:
        """A host may well delete an image from under a running VM."""
        spare = [image for image in host.survey.images - host.survey.images_in_use if not host.calls.is_busy(image)]
        if not spare:
            return set()
        needed, cached = self._supervisor.images_wanted(host.name)
        unwanted = {image for image in spare if not image.startswith(tuple(map(self._naming.image_stem, needed)))}
        for image_id in cached:
            with suppress(OSError):
                unwanted.discard(self._naming.image(catalogue_image(self._catalogue, image_id)))
        return unwanted

    def _notice_exit(self, lease_id: int, vms: Sequence[Vm]) -> None:
        if all(self.is_survey_fresh(self._hosts.get(vm.host), lease_id) for vm in vms):
            states = {self._hosts[vm.host].survey.vms.get(self._naming.vm(vm.id), "gone") for vm in vms}
            if states.isdisjoint(("running", "paused", "stopped")):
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
