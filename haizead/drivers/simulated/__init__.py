"""Simulated hosts: every action takes its planned time and a set delay, and fails by chance."""

from collections.abc import Mapping
from random import Random

from haizead.model.actions import Action


class SimulatedHosts:
    def __init__(self, delays: Mapping[str, int], failure_rates: Mapping[str, float], seed: int) -> None:
        self._delays = delays
        self._failure_rates = failure_rates
        self._random = Random(seed)

    def perform(self, action: Action, now: int) -> tuple[int, str]:
        """When it will be over, and its error if it fails."""
        end = (action.until if action.until > now else now) + self._delays.get(action.verb, 0)
        rate = self._failure_rates.get(action.verb)
        return end, f"simulated failure to {action.verb}" if rate and self._random.random() < rate else ""
