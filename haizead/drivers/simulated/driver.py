"""Simulated hosts on the daemon's clock."""

from collections.abc import Mapping, Sequence
from typing import Any

from twisted.internet.defer import Deferred

from haizead.drivers.host_driver import HostDriver, HostError, VmState
from haizead.drivers.naming import Vm
from haizead.drivers.protocol import Supervisor, VmStatus
from haizead.drivers.rates import MeasuredRates
from haizead.drivers.simulated import SimulatedHosts
from haizead.model.actions import Action


class SimulatedDriver:
    def __init__(self, reactor: Any, hosts: SimulatedHosts) -> None:
        self._reactor = reactor
        self._hosts = hosts
        self.rates = MeasuredRates()

    def start(self, supervisor: Supervisor) -> None:
        """They hold nothing, so there is nothing to watch or to reconcile."""

    def stop(self) -> None:
        """Nor is there anything to let go of."""

    def use_hosts(self, drivers: Sequence[HostDriver], silent: Mapping[str, str]) -> None:
        """They need no drivers of their own."""

    def perform(self, action: Action) -> Deferred[None]:
        now, over = self._reactor.seconds(), Deferred[None]()
        end, error = self._hosts.perform(action, int(now))
        self._reactor.callLater(
            max(0, end - now), lambda: over.errback(HostError(error)) if error else over.callback(None)
        )
        return over

    def status(self, vm: Vm, expected: VmState | None) -> VmStatus:
        return VmStatus(f"haizea-{vm.id.lease}-{vm.id.number}", expected or "running")

    def why_down(self, host: str) -> str:
        return ""
