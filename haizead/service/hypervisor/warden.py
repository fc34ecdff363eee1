"""Holds what is on a host against the leases: removes what none of them owns, and notices guests that have gone."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from twisted.python.failure import Failure

from haizead.enactment.catalogue import ImageFile
from haizead.enactment.hypervisor import images
from haizead.enactment.hypervisor.naming import Naming, VmId
from haizead.enactment.roster import has_vms, moves, roster
from haizead.model.lease import Lease
from haizead.service.driver import Supervisor
from haizead.service.hypervisor.host import Host

log = logging.getLogger(__name__)


class Warden:
    def __init__(
        self,
        supervisor: Supervisor,
        hosts: Mapping[str, Host],
        naming: Naming,
        image_file: Callable[[str], ImageFile],
        timeout: int,
    ) -> None:
        self._supervisor = supervisor
        self._hosts = hosts
        self._naming = naming
        self._image_file = image_file
        self._timeout = timeout
        self.last_acted: dict[int, float] = {}  # by lease: surveys from before then say nothing of it

    async def inspect(self, host: Host) -> bool:
        """Returns whether nothing stale is left running there."""
        self._notice_exits(host)
        stale, bases = self._stale_vms(host), self._unwanted_bases(host)
        if not stale and not bases:
            return True
        # Only what is on disk counts: a restart may yet undo the rest, and nothing undoes a deletion.
        if not await self._supervisor.on_record():
            return False
        stale &= self._stale_vms(host)
        removals: dict[VmId | str, Callable[[], None]] = {vm: partial(host.machines.remove, vm) for vm in stale}
        for base in bases & self._unwanted_bases(host):
            removals[base] = partial(images.evict, host.machines.node, base)
        pending = {
            subject: host.calls.make(subject, removal, 4 * self._timeout, urgent=True).addErrback(_log_failure)
            for subject, removal in removals.items()
            if not host.calls.is_busy(subject)
        }
        removed = set()
        for subject, outcome in pending.items():
            if await outcome is None:
                removed.add(subject)
        if removed & stale:
            host.look()  # their base image may be free now
        return stale <= removed

    def _stale_vms(self, host: Host) -> set[VmId]:
        return {vm for vm in host.survey.vms if not self._belongs(vm, host.name)}

    def _belongs(self, vm: VmId, host: str) -> bool:
        manager = self._supervisor.manager
        lease, names = manager.leases.get(vm.lease), manager.site.names.names
        if not lease or not has_vms(lease):
            return False
        vms = roster(lease, names)
        places = {(each.number, each.host) for each in vms}
        step = lease.run and lease.run.next_step
        if step and step.kind == "migrate" and step.began is not None:
            places |= {(each.number, destination) for each, destination in moves(vms, step, names)}
        return (vm.number, host) in places

    def _unwanted_bases(self, host: Host) -> set[str]:
        """libvirt would delete a base image from under a running VM."""
        manager, naming = self._supervisor.manager, self._naming
        here = manager.site.names.find(host.name)
        spare = [base for base in host.survey.bases - host.survey.bases_in_use if not host.calls.is_busy(base)]
        if not spare:
            return set()
        needed = tuple(naming.base_stem(image.id) for image in manager.images_needed_on(here))
        cached = set()
        for image, hosts in manager.memory.copies:
            if hosts & here:
                with suppress(OSError):
                    cached.add(naming.base(self._image_file(image.id)))
        return {base for base in spare if not base.startswith(needed) and base not in cached}

    def _notice_exits(self, host: Host) -> None:
        manager = self._supervisor.manager
        here = manager.site.names.find(host.name)
        self.last_acted = {key: time for key, time in self.last_acted.items() if key in manager.leases}
        for run in list(manager.runs_on_hosts()):
            if run.phase == "running" and any(share.hosts & here for share in run.booking.placement):
                self._notice_exit(manager.leases[run.booking.lease_id])

    def _notice_exit(self, lease: Lease) -> None:
        manager, states = self._supervisor.manager, set()
        for vm in roster(lease, manager.site.names.names):
            host = self._hosts.get(vm.host)
            if not host or host.surveyed_at <= self.last_acted.get(lease.id, 0):
                return
            states.add(host.survey.vms.get(VmId(lease.id, vm.number), "gone"))
        if states == {"off"}:
            self._supervisor.tell(lambda: manager.advance(manager.now, [lease]))
        elif "running" not in states:
            self._supervisor.tell(lambda: manager.guests_vanished(lease))


def _log_failure(failure: Failure) -> str:
    log.warning("Cannot clean up: %s", failure.getErrorMessage())
    return failure.getErrorMessage()
