"""A manager at one moment, in a form that another thread can make a copy from."""

from collections.abc import Sequence
from typing import NamedTuple

from haizead.accounting.usage import Use
from haizead.manager import Manager, StoredState
from haizead.model.hostset import HostSet
from haizead.model.lease import Lease
from haizead.model.outage import Health
from haizead.model.settings import Settings
from haizead.model.site import Site
from haizead.store.records import Codec


class Snapshot(NamedTuple):
    site: Site
    settings: Settings
    memory: StoredState
    health: dict[Health, HostSet]
    records: dict[int, str]
    unsaved_uses: Sequence[Use] = ()  # of leases that have settled, which the store may not have yet

    def leases(self) -> list[Lease]:
        return list(map(Codec(self.site).decode, self.records.values()))

    def manager(self, leases: list[Lease] | None = None) -> Manager:
        return Manager.restore(self.site, self.settings, self.memory, leases or self.leases(), self.health)
