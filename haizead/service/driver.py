"""Enactment drivers as the daemon sees them, and the simulated one on the real clock."""

from typing import Protocol

from twisted.internet.defer import Deferred

from haizead.enactment.simulated import SimulatedHosts
from haizead.model.actions import Action
from haizead.service.clock import Clock, after


class ActionError(Exception):
    """A host could not do what it was asked to."""


class Driver(Protocol):
    def perform(self, action: Action) -> Deferred[None]:
        """Fires when the action is complete, or fails with `ActionError`. It must not block."""


class SimulatedDriver:
    def __init__(self, clock: Clock, hosts: SimulatedHosts) -> None:
        self._clock = clock
        self._hosts = hosts

    def perform(self, action: Action) -> Deferred[None]:
        now = self._clock.seconds()
        end, error = self._hosts.perform(action, int(now))
        return after(self._clock, max(0, end - now)).addCallback(lambda _: _conclude(error))


def _conclude(error: str) -> None:
    if error:
        raise ActionError(error)
