"""The names of a site's domains and volumes. They hold no text of a user's."""

import re
from typing import NamedTuple

from haizead.enactment.catalogue import ImageFile, digest

OVERLAY, SEED, MEMORY, CONSOLE = ".qcow2", ".seed", ".save", ".log"
COMPLETE = ".ok"  # an empty volume that vouches for a base image, since a short upload ends without an error


class VmId(NamedTuple):
    lease: int
    number: int


class Naming:
    """The site's id keeps apart several daemons that use one host."""

    def __init__(self, site_id: str) -> None:
        self.site_id = site_id
        self._prefix = f"haizea-{site_id}-"

    def vm(self, vm: VmId) -> str:
        return f"{self._prefix}{vm.lease}-{vm.number}"

    def vm_of(self, name: str) -> VmId | None:
        """The VM that a domain or volume of this name would belong to."""
        match = re.fullmatch(rf"{self._prefix}([0-9]+)-([0-9]+)(?:\..+)?", name)
        return VmId(int(match[1]), int(match[2])) if match else None

    def base(self, file: ImageFile) -> str:
        return f"{self.base_stem(file.id)}{file.version}"

    def base_stem(self, image_id: str) -> str:
        """What the names of all versions of an image begin with."""
        return f"{self._prefix}image-{digest(image_id)}-"

    def base_of(self, name: str) -> str | None:
        return name.removesuffix(COMPLETE) if name.startswith(f"{self._prefix}image-") else None

    def is_ours(self, name: str) -> bool:
        return name.startswith(self._prefix)
