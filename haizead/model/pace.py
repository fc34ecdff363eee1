"""How far a lease has got, if its speed depends on its neighbours."""

from dataclasses import dataclass
from math import ceil

from haizead.model.booking import FOREVER


@dataclass(frozen=True, slots=True)
class Pace:
    """The progress of a lease whose VMs may get less bandwidth than they ask for, in seconds at full speed."""

    work: int
    done: float = 0  # by `since`
    since: int = 0
    speed: float = 0

    def time_for(self, work: float) -> int:
        """When that much of it will be done, if nothing changes."""
        return self.since + ceil(round((work - self.done) / self.speed, 6)) if self.speed else FOREVER
