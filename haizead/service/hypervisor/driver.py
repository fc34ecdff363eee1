"""Turns the manager's actions into calls on libvirt hosts, one for each VM, side by side."""

import logging
import math
import time
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from twisted.internet.defer import Deferred, DeferredList

from haizead.config.configuration import Config
from haizead.enactment.catalogue import MIB, ImageFile, inspect_image
from haizead.enactment.hypervisor import images
from haizead.enactment.hypervisor.domain import Spec, Tag, read_template
from haizead.enactment.hypervisor.machines import Machines
from haizead.enactment.hypervisor.naming import Naming, VmId
from haizead.enactment.hypervisor.node import Node
from haizead.enactment.hypervisor.seed import seed_disk
from haizead.enactment.roster import Vm, moves, roster, vms_of
from haizead.model import hostset
from haizead.model.actions import Action
from haizead.model.booking import hosts_of
from haizead.model.lease import Lease
from haizead.model.resources import CORE
from haizead.service.clock import after
from haizead.service.driver import ActionError, Sighting, Supervisor
from haizead.service.hypervisor.host import Host
from haizead.service.hypervisor.throttle import Throttle
from haizead.service.hypervisor.warden import Warden
from haizead.service.rates import Rates

# A call may take this many times its planned time, and the time-out on top, before it counts as hung.
PATIENCE = 10
STOP_POLL_S = 0.5

Job = Coroutine[Deferred[Any], Any, None]

log = logging.getLogger(__name__)


class LibvirtDriver:
    def __init__(
        self, reactor: Any, config: Config, site_id: str, nodes: list[Node], silent: Mapping[str, str]
    ) -> None:
        """`silent` has the hosts that did not answer when the daemon started, and why."""
        self._reactor = reactor
        self._options = options = config.libvirt()
        self._settings = config.settings()
        self._catalogue = config.catalogue()
        self._template = read_template(options.template)
        self._naming = Naming(site_id)
        self._first_hosts = nodes, silent
        self._hosts: dict[str, Host] = {}
        self._throttle = Throttle(options.timeout)
        self.rates = Rates()

    def start(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._warden = Warden(supervisor, self._hosts, self._naming, self._image_file, self._options.timeout)
        self.use_hosts(*self._first_hosts)

    def use_hosts(self, nodes: list[Node], silent: Mapping[str, str]) -> None:
        """A host that it has already is left as it is, with its calls under way."""
        for name in self._hosts.keys() - {node.name for node in nodes}:
            self._hosts.pop(name).stop()
        for node in nodes:
            old = self._hosts[node.name].machines.node if node.name in self._hosts else node
            if (old.uri, old.pool_path) != (node.uri, node.pool_path):
                log.warning("Changing the uri or pool of %s takes a restart", node.name)
        added = [
            Host(self._reactor, Machines(node, self._naming), self._options, self._on_health, self._on_survey)
            for node in nodes
            if node.name not in self._hosts
        ]
        self._hosts.update({host.name: host for host in added})
        for host in added:
            if host.name in silent:
                host.note_silence(silent[host.name])
        for host in added:
            host.look()

    def stop(self) -> None:
        for host in self._hosts.values():
            host.stop()

    def perform(self, action: Action, lease: Lease) -> Deferred[None]:
        return Deferred.fromCoroutine(self._perform(action, lease))

    def sighting(self, lease: Lease, vm: Vm) -> Sighting:
        host, vm_id = self._hosts.get(vm.host), VmId(lease.id, vm.number)
        if not host or host.health != "up":
            return Sighting(self._naming.vm(vm_id))
        is_fresh = lease.state == "active" and host.surveyed_at > self._warden.last_acted.get(lease.id, 0)
        state = host.survey.vms.get(vm_id, "gone" if is_fresh else None)
        return Sighting(self._naming.vm(vm_id), state, host.addresses.get(vm_id))

    def trouble(self, host: str) -> str:
        return self._hosts[host].trouble

    async def _perform(self, action: Action, lease: Lease) -> None:
        names = self._supervisor.manager.site.names.names
        involved = [
            self._hosts.get(names[each]) for each in hostset.positions(hosts_of(action.placement + action.source))
        ]
        self._warden.last_acted[lease.id] = math.inf
        try:
            outcomes = await DeferredList(map(Deferred.fromCoroutine, self._jobs(action, lease)), consumeErrors=True)
        finally:
            self._warden.last_acted[lease.id] = self._reactor.seconds()
        # A survey tells a host that has died from a call that has failed, and the manager must hear of that first.
        looks = [host.look() for host in involved if host and host.health == "up"]
        if failure := next((outcome for worked, outcome in outcomes if not worked), None):
            await DeferredList(looks)
            failure.raiseException()

    def _jobs(self, action: Action, lease: Lease) -> list[Job]:
        names = self._supervisor.manager.site.names.names
        timeout = self._options.timeout + PATIENCE * max(1, action.until - int(self._reactor.seconds()))
        if action.verb == "transfer":
            return [self._stage(names[host], lease, timeout) for host in hostset.positions(hosts_of(action.placement))]
        vms = roster(lease, names)
        if action.verb == "start":
            return [self._start(vm, lease, action.run, timeout) for vm in vms]
        if action.verb == "stop":
            force_at = action.until - max(1, self._settings.command_time * len(vms))
            return [self._stop(vm, lease, force_at) for vm in vms]
        run = lease.runs[action.run - 1]
        step = run.steps[action.step]
        if action.verb == "migrate":
            return [self._move(vm, lease, destination, timeout) for vm, destination in moves(vms, step, names)]
        return [self._pause(action.verb, vm, lease, timeout) for vm in vms_of(vms, run, step, names)]

    async def _stage(self, name: str, lease: Lease, timeout: float) -> None:
        await self._staged(await self._host(name, patient=False), lease, timeout)

    async def _staged(self, host: Host, lease: Lease, timeout: float) -> ImageFile:
        if not lease.request.image:
            raise ActionError("it names no image")
        file = self._image_file(lease.request.image.id)
        base = self._naming.base(file)
        timeout += PATIENCE * file.bytes / MIB * 8 / self._settings.bandwidth
        await self._timed("transfer", host, base, lambda: images.stage(host.machines.node, base, file) / MIB, timeout)
        return file

    async def _start(self, vm: Vm, lease: Lease, boot: int, timeout: float) -> None:
        host, vm_id, request = await self._host(vm.host, patient=False), VmId(lease.id, vm.number), lease.request
        # The image is there, unless it has been replaced since or the host has lost it.
        file = await self._staged(host, lease, timeout)
        name, amounts = self._naming.vm(vm_id), dict(request.groups[vm.group].resources)

        def start() -> None:
            spec = Spec(
                name,
                Tag(self._naming.site_id, boot, self._naming.base(file)),
                description=f"Lease {lease.id}: {request.name}".removesuffix(": "),
                vcpus=-(-amounts["cpu"] // CORE),
                memory_mib=amounts["memory"],
                disk_bytes=max(file.disk_bytes, amounts.get("disk", 0) * MIB),
                base_format=file.format,
                seed=seed_disk(name, f"lease{lease.id}-vm{vm.number}", request.ssh_key, request.user_data),
            )
            host.machines.start(vm_id, spec, self._template)

        await host.calls.make(vm_id, start, timeout)

    async def _pause(self, verb: str, vm: Vm, lease: Lease, timeout: float) -> None:
        host, vm_id = await self._host(vm.host), VmId(lease.id, vm.number)
        memory = dict(lease.request.groups[vm.group].resources)["memory"]
        call = host.machines.suspend if verb == "suspend" else host.machines.resume
        await self._timed(verb, host, vm_id, lambda: memory * call(vm_id), timeout)

    async def _move(self, vm: Vm, lease: Lease, destination: str, timeout: float) -> None:
        target, source = await self._host(destination, patient=False), await self._host(vm.host)
        vm_id = VmId(lease.id, vm.number)
        base = await source.calls.make(vm_id, partial(source.machines.base_of, vm_id), timeout)
        nodes = target.machines.node, source.machines.node
        await self._timed("migrate", target, base, lambda: images.stage_from(nodes[0], base, nodes[1]) / MIB, timeout)
        await self._timed(
            "migrate", target, vm_id, lambda: target.machines.fetch(vm_id, source.machines) / MIB, timeout
        )

    async def _stop(self, vm: Vm, lease: Lease, force_at: float) -> None:
        """A host that is not up is left for later: it is cleared of stale VMs before it is used again."""
        host, vm_id, timeout = self._hosts.get(vm.host), VmId(lease.id, vm.number), 4 * self._options.timeout
        if not host or not await host.usable(patient=False):
            return
        with suppress(ActionError):
            ask = partial(host.machines.ask_to_stop, vm_id)
            while (left := force_at - self._reactor.seconds()) > 0 and await host.calls.make(vm_id, ask, left):
                await after(self._reactor, min(STOP_POLL_S, left))
        try:
            # Out of turn: a QEMU that hangs blocks every other call on it.
            await host.calls.make(("destroy", vm_id), partial(host.machines.destroy, vm_id), timeout, urgent=True)
            await host.calls.make(vm_id, partial(host.machines.remove, vm_id), timeout)
        except ActionError:
            await host.look()
            if host.health == "up":
                raise

    async def _host(self, name: str, patient: bool = True) -> Host:
        """Saved work is worth waiting for until its host is lost; a start is better made elsewhere."""
        host = self._hosts.get(name)
        if not host or not await host.usable(patient):
            raise ActionError(f"{name} is {host.health if host else 'not in the site'}")
        return host

    async def _timed(self, verb: str, host: Host, subject: Hashable, call: Callable[[], float], timeout: float) -> None:
        """`call` returns the MiB that it dealt with."""

        def timed() -> tuple[float, float]:
            began = time.monotonic()
            return call(), time.monotonic() - began

        self.rates.note(verb, *await host.calls.make(subject, timed, timeout))

    def _image_file(self, image_id: str) -> ImageFile:
        if image_id not in self._catalogue:
            raise FileNotFoundError(f"the image {image_id} is no longer in the catalogue")
        return inspect_image(image_id, self._catalogue[image_id])

    def _on_health(self, host: Host) -> None:
        supervisor = self._supervisor

        def tell() -> None:
            supervisor.manager.set_health(supervisor.manager.site.names.find(host.name), host.health)
            supervisor.announce("host", host=host.name, what=host.health)

        supervisor.tell(tell)

    def _on_survey(self, host: Host) -> Awaitable[bool]:
        self._throttle.adjust(self._supervisor.manager, host)
        return self._warden.inspect(host)
