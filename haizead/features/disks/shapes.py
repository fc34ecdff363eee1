"""What the `disks.*` methods take and return."""

from typing import Literal

from msgspec import Struct

from haizead.contract.calls import ById
from haizead.contract.fields import Name, Word
from haizead.contract.replies import Reply


class Listing(Struct):
    project: Word | None = None
    only: Literal["named", "in_grace", "set_aside"] | None = None
    last: int | None = None


class Keeping(ById):
    name: Name
    disks: Name | None = None


class Adoption(Struct):
    name: Word
    new_name: Name
    project: Word | None = None
    user: Word | None = None


class Disks(Reply):
    name: str
    project: str
    vms: int
    size: int
    hosts: dict[str, int]
    made_by: int
    user: str | None = None
    image: str | None = None
    lease: int | None = None
    expires: str | None = None
    used: int | None = None
    moving: bool | None = None
    seats: list[str] | None = None
    set_aside: bool | None = None
