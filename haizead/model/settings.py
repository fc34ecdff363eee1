"""The settings that the scheduler acts on."""

import sys
from typing import NamedTuple

UNLIMITED = sys.maxsize


class Settings(NamedTuple):
    future_bookings: int = 1  # how many queued leases have room kept for them; 0 turns backfilling off
