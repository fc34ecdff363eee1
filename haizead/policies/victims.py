"""Built-in victim selection: which leases are preempted first."""

import math
from collections.abc import Sequence

from haizead.plugins import Lease, Victim


class LeastLoss:
    """By loss for the room that is gained. Among equals the larger goes first, and then the one that came last."""

    def order(self, victims: Sequence[Victim], lease: Lease) -> list[Victim]:
        def rank(victim: Victim) -> tuple[float, float, int]:
            price = round(victim.loss / victim.relief, 6) if victim.relief else math.inf
            return price, -victim.relief, -victim.lease.id

        return sorted(victims, key=rank)
