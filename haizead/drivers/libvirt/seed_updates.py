"""Changes the keys on a VM's seed in place, so that a QEMU that has it open gives the guest the new ones."""

from typing import Any

from haizead.drivers.host_driver import GuestKeys
from haizead.drivers.libvirt.domain import SEED
from haizead.drivers.libvirt.pool import Pool
from haizead.drivers.libvirt.seed import SPARE_BYTES, with_keys

LARGEST_SEED = 2**26


class SeedUpdates:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._waiting: dict[str, GuestKeys] = {}  # by VM

    def set_keys(self, domain: Any, keys: GuestKeys) -> bool:
        """False if they must wait until it is off, since a running QEMU does not see a seed grow."""
        vm = domain.name()
        self._waiting.pop(vm, None)
        old = self._pool.tail(vm + SEED, LARGEST_SEED)
        if not old or (new := with_keys(old, keys)) is None:  # with no seed, it cannot boot
            return True
        if len(new) > len(old):
            if domain.isActive():
                self._waiting[vm] = keys
                return False
            new += bytes(SPARE_BYTES)
        self._pool.overwrite(vm + SEED, new.ljust(len(old), b"\0"))
        return True

    def catch_up(self, domain: Any) -> None:
        """For one that is off, and is about to boot."""
        if keys := self._waiting.get(domain.name()):
            self.set_keys(domain, keys)
