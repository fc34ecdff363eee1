"""Drives a whole manager through a random life, derived from one seed, and checks the invariants at every step."""

from tests.support.chaos.draws import MIXED_HOSTS
from tests.support.chaos.life import Chaos

__all__ = ["MIXED_HOSTS", "Chaos"]
