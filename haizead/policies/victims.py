"""Victim selection: which leases are preempted first."""

from collections.abc import Iterable
from typing import NamedTuple

from haizead.model.lease import Lease


class Candidate(NamedTuple):
    lease: Lease
    loss: int  # VM-seconds of work thrown away and of overhead added


def least_loss_first(candidates: Iterable[Candidate]) -> list[Lease]:
    """Among equals, the lease that came last goes first."""
    return [lease for lease, _ in sorted(candidates, key=lambda candidate: (candidate.loss, -candidate.lease.id))]
