"""Simulated hosts: every action takes its planned time and a set delay, and fails by chance."""

from collections.abc import Mapping
from random import Random
from typing import NamedTuple

from haizead.model.actions import Action


class Outcome(NamedTuple):
    end: int
    error: str


class SimulatedHosts:
    def __init__(self, delays: Mapping[str, int], failure_rates: Mapping[str, float], seed: int) -> None:
        self._delays = delays
        self._failure_rates = failure_rates
        self._random = Random(seed)

    def perform(self, action: Action, now: int) -> Outcome:
        rate = self._failure_rates.get(action.verb)
        failed = rate and self._random.random() < rate
        end = max(now, action.until) + self._delays.get(action.verb, 0)
        return Outcome(end, f"simulated failure to {action.verb}" if failed else "")
