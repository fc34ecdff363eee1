"""Keeps the I/O limits of running VMs at their shares of their hosts' bandwidth."""

import logging
from functools import partial

from twisted.python.failure import Failure

from haizead.enactment.hypervisor.naming import VmId
from haizead.enactment.roster import roster
from haizead.manager import Manager
from haizead.service.hypervisor.host import Host

log = logging.getLogger(__name__)

Limit = tuple[int, dict[str, float]]  # with the number of the run that it is for


class Throttle:
    def __init__(self, timeout: int) -> None:
        self._timeout = timeout
        self._applied: dict[str, dict[VmId, Limit]] = {}
        self._complaints: set[str] = set()

    def adjust(self, manager: Manager, host: Host) -> None:
        """After each survey of the host, which follows every start and stop there."""
        running = {vm for vm, state in host.survey.vms.items() if state == "running"}
        applied = self._applied.setdefault(host.name, {})
        for vm_id in applied.keys() - running:
            del applied[vm_id]
        for lease in filter(None, map(manager.leases.get, {vm.lease for vm in running})):
            shares = manager.io_shares(lease)
            for vm in roster(lease, manager.site.names.names) if shares else ():
                vm_id, limit = VmId(lease.id, vm.number), (len(lease.runs), shares.get((vm.group, vm.host), {}))
                if vm.host == host.name and vm_id in running and applied.get(vm_id) != limit:
                    applied[vm_id] = limit
                    call = host.calls.make(vm_id, partial(host.machines.limit, vm_id, limit[1]), self._timeout)
                    call.addErrback(self._failed, host.name, vm_id)

    def _failed(self, failure: Failure, host: str, vm_id: VmId) -> None:
        """It is tried again after the next survey."""
        self._applied[host].pop(vm_id, None)
        if host not in self._complaints:
            self._complaints.add(host)
            log.warning("Cannot limit the I/O of lease %d: %s", vm_id.lease, failure.getErrorMessage())
