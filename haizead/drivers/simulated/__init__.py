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
        return end, self.error_of(action.verb) if self._failure_rates else ""

    def error_of(self, verb: str) -> str:
        rate = self._failure_rates.get(verb)
        return f"simulated failure to {verb}" if rate and self._random.random() < rate else ""
