"""How well a lease's VMs fit what the hosts have free."""

from haizead.plugins import Lease, Site

Shape = tuple[float, ...]


class FreeRoom:
    """A rough copy of the hosts' free room, in shares of the site, so that no unit outweighs another."""

    def __init__(self, site: Site) -> None:
        self._capacity = site.capacity
        self._hosts = [
            (room.hosts, tuple(room.free[name] / amount for name, amount in site.capacity.items()))
            for room in site.free()
        ]
        self._known: dict[tuple[int, Shape], float] = {}
        self._shapes: dict[int, Shape] = {}
        self.is_useful = True

    def fitness(self, lease: Lease) -> float:
        """The product of a VM's demand and the free room of the host that suits it best; 0 if they do not fit."""
        key = lease.vms, self._shape(lease)
        if key not in self._known:
            rooms = self._rooms(key[1])
            fits = sum(count * vms for _, vms, count, _ in rooms) >= lease.vms
            self._known[key] = rooms[0][0] if fits else 0
        return self._known[key]

    def take(self, lease: Lease) -> None:
        if not self.is_useful or not self.fitness(lease):
            return
        shape, left = self._shape(lease), lease.vms
        for _, vms, count, free in self._rooms(shape):
            self._hosts.remove((count, free))
            while left and count:
                each = min(vms, left)
                taken = min(count, left // each)
                self._hosts.append((taken, tuple(have - each * need for have, need in zip(free, shape, strict=True))))
                left, count = left - each * taken, count - taken
            if count:
                self._hosts.append((count, free))
        self._known.clear()

    def _shape(self, lease: Lease) -> Shape:
        if lease.id not in self._shapes:
            amounts = (lease.resources.get(name, 0) / amount / lease.vms for name, amount in self._capacity.items())
            self._shapes[lease.id] = tuple(amounts)
        return self._shapes[lease.id]

    def _rooms(self, shape: Shape) -> list[tuple[float, int, int, Shape]]:
        """(product, VMs that fit, hosts, what each has free), the best first."""
        rooms = []
        for count, free in self._hosts:
            pairs = list(zip(free, shape, strict=True))
            if (vms := int(min(have / need for have, need in pairs if need) + 1e-9)) > 0:
                rooms.append((sum(have * need for have, need in pairs), vms, count, free))
        return sorted(rooms, reverse=True)
