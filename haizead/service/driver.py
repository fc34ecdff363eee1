"""Enactment drivers as the daemon sees them, and the simulated one on the real clock."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from twisted.internet.defer import Deferred

from haizead.enactment.roster import Vm
from haizead.enactment.simulated import SimulatedHosts
from haizead.manager import Manager
from haizead.model.actions import Action
from haizead.model.lease import Lease
from haizead.service.clock import Clock, after
from haizead.service.rates import Rates


class ActionError(Exception):
    """A host could not do what it was asked to."""


class Sighting(NamedTuple):
    """One VM, as it was last seen."""

    name: str
    state: str | None = None  # unknown
    address: str | None = None


class Supervisor(Protocol):
    """The engine, as a driver sees it."""

    manager: Manager

    def tell(self, event: Callable[[], None]) -> None:
        """Runs `event`, which tells the manager something, at the present time."""

    def announce(self, kind: str, **details: object) -> None: ...

    async def on_record(self) -> bool:
        """Waits until the manager's state is all on disk. False if the store is down."""


class Driver(Protocol):
    rates: Rates

    def start(self, supervisor: Supervisor) -> None: ...

    def stop(self) -> None:
        """Leaves every VM as it is."""

    def perform(self, action: Action, lease: Lease) -> Deferred[None]:
        """Fires when the action is complete, or fails with `ActionError`. It must not block."""

    def sighting(self, lease: Lease, vm: Vm) -> Sighting: ...

    def trouble(self, host: str) -> str:
        """Why the host is not up."""


class SimulatedDriver:
    def __init__(self, clock: Clock, hosts: SimulatedHosts) -> None:
        self._clock = clock
        self._hosts = hosts
        self.rates = Rates()

    def start(self, supervisor: Supervisor) -> None:
        """Simulated hosts need no watching."""

    def stop(self) -> None:
        """Nor is there anything to let go of."""

    def perform(self, action: Action, lease: Lease) -> Deferred[None]:
        now = self._clock.seconds()
        end, error = self._hosts.perform(action, int(now))
        return after(self._clock, max(0, end - now)).addCallback(lambda _: _conclude(error))

    def sighting(self, lease: Lease, vm: Vm) -> Sighting:
        return Sighting(f"haizea-{lease.id}-{vm.number}", "saved" if lease.saved else "running")

    def trouble(self, host: str) -> str:
        return ""


def _conclude(error: str) -> None:
    if error:
        raise ActionError(error)
