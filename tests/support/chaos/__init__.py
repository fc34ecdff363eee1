"""Drives a whole manager through a random run, derived from one seed, and checks the invariants at every step."""

from tests.support.chaos.cluster import Chaos
from tests.support.chaos.draws import MIXED_HOSTS

__all__ = ["MIXED_HOSTS", "Chaos"]
