"""Victim selection: which leases are preempted first."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from haizead.model.lease import Lease


class Candidate(NamedTuple):
    lease: Lease
    loss: int  # VM-seconds of work thrown away and of overhead added
    relief: float  # the share of what is lacking that it would free, up to 1


def least_loss_first(candidates: Iterable[Candidate]) -> list[Lease]:
    """By loss for the room that is gained. Among equals, the lease that came last goes first."""

    def rank(candidate: Candidate) -> tuple[float, int]:
        return round(candidate.loss / candidate.relief, 6) if candidate.relief else math.inf, -candidate.lease.id

    return [candidate.lease for candidate in sorted(candidates, key=rank)]
