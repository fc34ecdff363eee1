"""The disks of a lease's VMs, when they outlast those VMs."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from haizead.model.request import Image, Request

MOST_DISKS = 10_000  # in one set; each is listed, and the list is gone through at every move
UNSIZED_DISK_MIB = 1024  # of a simulated VM that has neither an image nor a `disk`

Place: TypeAlias = tuple[int, str]  # a VM's group and host


class DiskGroup(NamedTuple):
    vms: int
    image: Image | None
    size_mib: int  # that each disk can grow to


class DiskSet(NamedTuple):
    """One disk for each VM. A lease that boots them has the same groups."""

    key: str  # in the names of its files, which never change
    project: str
    name: str
    user: str
    groups: tuple[DiskGroup, ...]
    is_kept: bool = True  # or else it only takes one lease from a failure to its next boot
    places: tuple[Place, ...] = ()  # of disk 1, disk 2, ...; empty until their first boot
    bound_for: tuple[Place, ...] = ()  # while they are being copied
    holder: int | None = None  # the lease whose VMs have them, or which they are being brought to
    relocated_by: int | None = None  # while a drain moves them
    expires: int | None = None  # the end of their grace

    @classmethod
    def of(cls, key: str, request: Request) -> "DiskSet":
        name = request.disks or f"lease-{key}"
        return cls(key, request.project, name, request.user, disk_groups(request), is_kept=bool(request.disks))

    @property
    def made_by(self) -> int:
        """The id of the lease that first had them."""
        return maker_of(self.key)

    @property
    def vms(self) -> int:
        return sum(group.vms for group in self.groups)

    @property
    def size_mib(self) -> int:
        return sum(group.vms * group.size_mib for group in self.groups)

    @property
    def hosts(self) -> set[str]:
        return {host for _, host in self.places}

    def sizes_at(self, places: Iterable[Place]) -> Counter[str]:
        """MiB by host."""
        sizes: Counter[str] = Counter()
        for group, host in places:
            sizes[host] += self.groups[group].size_mib
        return sizes

    def room_taken(self) -> Counter[str]:
        return self.sizes_at(self.places) | self.sizes_at(self.bound_for) if self.is_kept else Counter()


class DiskCargo(NamedTuple):
    """What is staged for a lease in place of its image, if it has a set of disks. No other lease shares it."""

    lease_id: int
    size_mib: int  # of the image under the disks, which each host needs
    disks_mib: int


Cargo: TypeAlias = Image | DiskCargo


def disk_groups(request: Request) -> tuple[DiskGroup, ...]:
    groups = []
    for number, (vms, resources) in enumerate(request.groups):
        image, asked = request.setup_of(number).image, dict(resources).get("disk", 0)
        size = request.disk_sizes[number] if request.disk_sizes else max(asked, image.size_mib if image else 0)
        groups.append(DiskGroup(vms, image, size or UNSIZED_DISK_MIB))
    return tuple(groups)


def maker_of(key: str) -> int:
    """A key is a lease's id, with r1 and so on for each time that it has started again on new disks."""
    return int(key.partition("r")[0])


def is_given_name(name: str) -> bool:
    """Of the kind that the disks of a lease get if it names none."""
    return re.fullmatch("lease-[0-9]+(r[0-9]+)?", name) is not None
