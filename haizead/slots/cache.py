"""Which hosts have a copy of which image."""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import count
from typing import TypeAlias

from haizead.model.booking import shifted
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.request import Image

Copies: TypeAlias = tuple[tuple[Image, HostSet], ...]  # least recently used first


class ImageCache:
    """Every host has a cache of one size. Copies that leases need stay even beyond it, as their working space."""

    def __init__(self, size_mib: int, copies: Iterable[tuple[Image, HostSet]] = ()) -> None:
        self._size_mib = size_mib
        self._clock = count()
        self._order: dict[int, Image] = {}
        self._last_uses: dict[Image, dict[int, HostSet]] = {}
        self._holders: dict[Image, HostSet] = {}
        self._fill: dict[int, HostSet] = {}
        for image, hosts in copies:
            self.use(image, hosts)

    def holders(self, image: Image) -> HostSet:
        return self._holders.get(image, NO_HOSTS)

    def copies(self) -> Copies:
        return tuple((image, self._last_uses[image][moment]) for moment, image in self._order.items())

    def use(self, image: Image, hosts: HostSet) -> None:
        """These hosts have the image, and have just had a use for it."""
        if not self._size_mib or not hosts:
            return
        self.forget(image, hosts)
        moment = next(self._clock)
        self._order[moment] = image
        self._last_uses.setdefault(image, {})[moment] = hosts
        self._holders[image] = self.holders(image) | hosts
        self._fill = shifted(self._fill, hosts, image.size_mib)

    def forget(self, image: Image, hosts: HostSet) -> None:
        if not (hosts := hosts & self.holders(image)):
            return
        uses = self._last_uses[image]
        for moment in [moment for moment, users in uses.items() if users & hosts]:
            uses[moment] &= ~hosts
            if not uses[moment]:
                del uses[moment], self._order[moment]
        self._holders[image] ^= hosts
        if not uses:
            del self._last_uses[image], self._holders[image]
        self._fill = shifted(self._fill, hosts, -image.size_mib)

    def trim(self, needing: Callable[[Image], HostSet]) -> None:
        """Evicts from each overfull host the copies that it used longest ago, but none that it still needs."""
        if not (overfull := self._overfull()):
            return
        needing = cache(needing)
        for moment, image in list(self._order.items()):
            if (hosts := self._last_uses[image][moment] & overfull) and (hosts := hosts & ~needing(image)):
                self.forget(image, hosts)
                if not (overfull := self._overfull()):
                    return

    def _overfull(self) -> HostSet:
        return sum(hosts for fill, hosts in self._fill.items() if fill > self._size_mib)
