"""Drives a site of real hosts: turns each action into calls on their drivers, one for each VM, side by side."""

import logging
import math
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from twisted.internet.defer import Deferred, DeferredList
from twisted.internet.task import deferLater

from haizead.drivers.catalogue import MIB, Catalogue, ImageFile, catalogue_image
from haizead.drivers.host_driver import HostDriver, HostError, VmSpec, VmState
from haizead.drivers.monitor import HostMonitor
from haizead.drivers.naming import Naming, Vm
from haizead.drivers.protocol import Order, Supervisor, VmStatus
from haizead.drivers.rates import MeasuredRates
from haizead.drivers.reconciler import Reconciler
from haizead.model.actions import Action
from haizead.model.request import Request
from haizead.model.resources import CORE
from haizead.model.settings import Settings

# A call may take this many times its planned time, and its host's time-out on top, before it counts as hung.
PATIENCE = 10
STOP_POLL_S = 0.5

log = logging.getLogger(__name__)


class ClusterDriver:
    def __init__(self, reactor: Any, settings: Settings, catalogue: Catalogue, site_id: str) -> None:
        self._reactor = reactor
        self._settings = settings
        self._catalogue = catalogue
        self._naming = Naming(site_id)
        self._hosts: dict[str, HostMonitor] = {}
        self.rates = MeasuredRates()

    def start(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._reconciler = Reconciler(supervisor, self._hosts, self._naming, self._catalogue)

    def stop(self) -> None:
        for host in self._hosts.values():
            host.stop()

    def use_hosts(self, drivers: Sequence[HostDriver], silent: Mapping[str, str]) -> None:
        """A host that it has already is left as it is, with its calls under way."""
        for name in self._hosts.keys() - {driver.host.name for driver in drivers}:
            self._hosts.pop(name).stop()
        added, watchers = [], (self._supervisor.report_health, self._reconciler.reconcile)
        for driver in drivers:
            if (name := driver.host.name) not in self._hosts:
                self._hosts[name] = HostMonitor(self._reactor, driver, self._naming.prefix, *watchers)
                added.append(self._hosts[name])
            elif self._hosts[name].driver.host != driver.host:
                log.warning("Changing the uri or pool of %s takes a restart", name)
        for host in added:
            if host.name in silent:
                host.mark_silent(silent[host.name])
        for host in added:
            host.survey_soon()

    def perform(self, action: Action) -> Deferred[None]:
        return Deferred.fromCoroutine(self._perform(action))

    def status(self, vm: Vm, expected: VmState | None) -> VmStatus:
        host, name = self._hosts.get(vm.host), self._naming.vm(vm.id)
        if not host or host.health != "up":
            return VmStatus(name)
        is_missed = expected == "running" and self._reconciler.is_survey_fresh(host, vm.id.lease)
        return VmStatus(name, host.survey.vms.get(name, "gone" if is_missed else None), host.addresses.get(name))

    def why_down(self, host: str) -> str:
        return self._hosts[host].trouble

    async def _perform(self, action: Action) -> None:
        order = self._supervisor.order_for(action)
        involved = [self._hosts[name] for name in order.hosts if name in self._hosts]
        self._reconciler.ignore_surveys_before(math.inf, action.lease_id)
        try:
            outcomes = await DeferredList(map(Deferred.fromCoroutine, self._jobs(action, order)), consumeErrors=True)
        finally:
            self._reconciler.ignore_surveys_before(self._reactor.seconds(), action.lease_id)
        # A survey tells a host that has died from a call that has failed, and the manager must hear of that first.
        surveys = [host.survey_soon() for host in involved if host.health == "up"]
        if failure := next((outcome for worked, outcome in outcomes if not worked), None):
            await DeferredList(surveys)
            failure.raiseException()

    def _jobs(self, action: Action, order: Order) -> list[Coroutine[Deferred[Any], Any, Any]]:
        request, hosts, vms, destinations = order
        allowed_s = PATIENCE * max(1, action.until - int(self._reactor.seconds()))
        if action.verb == "transfer":
            return [self._stage(name, request, allowed_s) for name in hosts]
        if action.verb == "start":
            return [self._start(vm, request, action.run, allowed_s) for vm in vms]
        if action.verb == "stop":
            kill_at = action.until - max(1, self._settings.command_time * len(vms))
            return [self._stop(vm, kill_at) for vm in vms]
        if action.verb == "migrate":
            return [self._migrate(vm, name, allowed_s) for vm, name in zip(vms, destinations, strict=True)]
        return [self._suspend_or_resume(action.verb, vm, request, allowed_s) for vm in vms]

    async def _stage(self, host_name: str, request: Request, allowed_s: float) -> tuple[HostMonitor, ImageFile]:
        host = await self._usable(host_name, patient=False)
        if not request.image:
            raise HostError("it names no image")
        file = catalogue_image(self._catalogue, request.image.id)
        image = self._naming.image(file)
        allowed_s += PATIENCE * file.bytes / MIB * 8 / self._settings.bandwidth
        await self._measure("transfer", host, image, partial(host.driver.upload_image, image, file), allowed_s)
        return host, file

    async def _start(self, vm: Vm, request: Request, boot: int, allowed_s: float) -> None:
        # The image is there, unless it has been replaced since or the host has lost it.
        host, file = await self._stage(vm.host, request, allowed_s)
        amounts = dict(request.groups[vm.group].resources)
        spec = VmSpec(
            self._naming.vm(vm.id),
            boot,
            hostname=f"lease{vm.id.lease}-vm{vm.id.number}",
            description=f"Lease {vm.id.lease}: {request.name}".removesuffix(": "),
            vcpus=-(-amounts["cpu"] // CORE),
            memory_mib=amounts["memory"],
            disk_bytes=max(file.disk_bytes, amounts.get("disk", 0) * MIB),
            image=self._naming.image(file),
            image_format=file.format,
            ssh_key=request.ssh_key,
            user_data=request.user_data,
        )
        await host.calls.make(spec.name, partial(host.driver.start, spec), host.timeout + allowed_s)

    async def _suspend_or_resume(self, verb: str, vm: Vm, request: Request, allowed_s: float) -> None:
        host, name = await self._usable(vm.host), self._naming.vm(vm.id)
        memory_bytes = dict(request.groups[vm.group].resources)["memory"] * MIB
        call = host.driver.suspend if verb == "suspend" else host.driver.resume
        await self._measure(verb, host, name, lambda: memory_bytes * call(name), allowed_s)

    async def _migrate(self, vm: Vm, destination: str, allowed_s: float) -> None:
        target, source = await self._usable(destination, patient=False), await self._usable(vm.host)
        name = self._naming.vm(vm.id)
        # It needs the very version that it booted from, which the catalogue may no longer have.
        image = await source.calls.make(name, partial(source.driver.image_of, name), source.timeout + allowed_s)
        for subject, fetch in (image, target.driver.fetch_image), (name, target.driver.fetch):
            await self._measure("migrate", target, subject, partial(fetch, subject, source.driver), allowed_s)

    async def _stop(self, vm: Vm, kill_at: float) -> None:
        """A host that is not up is left for later: it is cleared of stale VMs before it is used again."""
        host, name = self._hosts.get(vm.host), self._naming.vm(vm.id)
        if not host or not await host.usable(patient=False):
            return
        with suppress(HostError):
            shut_down = partial(host.driver.shut_down, name)
            while (left := kill_at - self._reactor.seconds()) > 0 and await host.calls.make(name, shut_down, left):
                await deferLater(self._reactor, min(STOP_POLL_S, left))
        try:
            # Out of turn: a VM that hangs blocks every other call on it.
            await host.calls.make(f"kill {name}", partial(host.driver.kill, name), 4 * host.timeout, urgent=True)
            await host.calls.make(name, partial(host.driver.remove, name), 4 * host.timeout)
        except HostError:
            await host.survey_soon()
            if host.health == "up":
                raise

    async def _usable(self, name: str, patient: bool = True) -> HostMonitor:
        """Saved work is worth waiting for until its host is lost; a start is better made elsewhere."""
        host = self._hosts.get(name)
        if not host or not await host.usable(patient):
            raise HostError(f"{name} is {host.health if host else 'not in the site'}")
        return host

    async def _measure(
        self, verb: str, host: HostMonitor, name: str, call: Callable[[], int], allowed_s: float
    ) -> None:
        """`call` returns the bytes that it dealt with."""

        def timed() -> tuple[float, float]:
            began = time.monotonic()
            return call() / MIB, time.monotonic() - began

        self.rates.record(verb, *await host.calls.make(name, timed, host.timeout + allowed_s))
