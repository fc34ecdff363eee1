"""Keeps the keys that each VM will let in at its next boot up to date, since a guest can reboot by itself."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial

from twisted.internet.defer import Deferred, succeed
from twisted.python.failure import Failure

from haizead.drivers.host_driver import GuestKeys
from haizead.drivers.monitor import HostMonitor
from haizead.drivers.naming import Naming, Vm
from haizead.drivers.protocol import Supervisor
from haizead.drivers.specs import GuestSettings, guest_keys

POLLS_AFTER_A_FAILURE = 12  # a VM that is always being written to would never be booted again

log = logging.getLogger(__name__)

Written = tuple[int | None, str | None, str | None]  # the lease's run, the users' keys, and the VM's own public key


class KeyUpdates:
    def __init__(self, supervisor: Supervisor, naming: Naming, settings: GuestSettings) -> None:
        self._supervisor = supervisor
        self._naming = naming
        self._settings = settings
        self._written: dict[str, dict[Vm, Written]] = {}  # by host
        self._retry_at: dict[str, float] = {}  # by the VM's name

    def review(self, host: HostMonitor) -> None:
        """After each survey. It waits for nothing, and what is not written is tried again later."""
        old, self._written[host.name] = self._written.get(host.name, {}), {}
        self._retry_at = {name: time for name, time in self._retry_at.items() if time > host.surveyed_at}
        for vms in self._supervisor.running_leases(host.name).values():
            here = [vm for vm in vms if vm.host == host.name and self._naming.vm(vm.id) in host.survey.vms]
            self._written[host.name] |= {vm: old[vm] for vm in here if vm in old}
            idle = [vm for vm in here if self._can_be_written(host, self._naming.vm(vm.id))]
            for vm, keys in self._keys_of(idle):
                if old.get(vm) != self._summary(vm, keys):
                    self._write(host, vm, keys).addErrback(self._note_failure, host, self._naming.vm(vm.id))

    def write(self, host: HostMonitor, vm: Vm) -> Deferred[None]:
        """For a VM that is about to boot."""
        found = dict(self._keys_of([vm]))
        return self._write(host, vm, found[vm], urgent=True) if found else succeed(None)

    def _can_be_written(self, host: HostMonitor, name: str) -> bool:
        return not host.calls.is_busy(name) and name not in self._retry_at

    def _keys_of(self, vms: Sequence[Vm]) -> Iterator[tuple[Vm, GuestKeys]]:
        if vms and (order := self._supervisor.order_for_keys(vms)):
            yield from ((vm, guest_keys(self._settings, order, vm)) for vm in vms)

    def _summary(self, vm: Vm, keys: GuestKeys) -> Written:
        return self._supervisor.run_at_work(vm.id.lease), keys.ssh_key, keys.lease.public if keys.lease else None

    def _write(self, host: HostMonitor, vm: Vm, keys: GuestKeys, urgent: bool = False) -> Deferred[None]:
        name, summary = self._naming.vm(vm.id), self._summary(vm, keys)

        def note(is_written: bool) -> None:
            if is_written:
                self._written.setdefault(host.name, {})[vm] = summary

        self._written.get(host.name, {}).pop(vm, None)
        return host.calls.make(name, partial(host.driver.set_keys, name, keys), host.timeout, urgent).addCallback(note)

    def _note_failure(self, failure: Failure, host: HostMonitor, name: str) -> None:
        pause = POLLS_AFTER_A_FAILURE * host.driver.host.poll_interval
        self._retry_at[name] = host.surveyed_at + pause
        log.warning("Cannot update the SSH keys of %s: %s", name, failure.getErrorMessage())
