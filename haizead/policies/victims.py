"""Built-in victim selection: which leases are preempted first."""

import math
from collections.abc import Sequence

from haizead.plugins import Lease, Victim


class LeastLoss:
    """By loss for the room that is gained. Among equals, the lease that came last goes first."""

    def order(self, victims: Sequence[Victim], lease: Lease) -> list[Victim]:
        def rank(victim: Victim) -> tuple[float, int]:
            return round(victim.loss / victim.relief, 6) if victim.relief else math.inf, -victim.lease.id

        return sorted(victims, key=rank)
