"""What a user asks for."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from haizead.model.resources import Group

Kind: TypeAlias = Literal["reservation", "immediate", "best-effort", "deadline"]

UNNAMED = "vm"
BUNDLE_SEPARATOR = " + "


class Image(NamedTuple):
    id: str
    size_mib: int


def bundle(images: Sequence[Image]) -> Image:
    """The scheduler stages one image for a lease, so several go to all its hosts as one."""
    return Image(BUNDLE_SEPARATOR.join(sorted(each.id for each in images)), sum(each.size_mib for each in images))


class GroupSetup(NamedTuple):
    """What one group's guests have of their own."""

    name: str | None = None
    image: Image | None = None
    user_data: str | None = None


class Repeat(NamedTuple):
    rule: str  # an iCalendar RRULE
    zone: str


class Request(NamedTuple):
    kind: Kind
    groups: tuple[Group, ...]
    duration: int
    name: str = ""
    runtime: int | None = None  # the work it really needs; only simulated guests and reports may look
    preemptible: bool = True
    start: int | None = None  # of a reservation; with a deadline, the earliest
    project: str = "default"
    # A field that is added goes below, with a default of None.
    image: Image | None = None
    bid: float | None = None
    request_id: str | None = None
    written_as_groups: bool = False
    ssh_key: str | None = None
    user_data: str | None = None
    deadline: int | None = None
    input_hosts: str | None = None  # a host list; each of them has all of its input
    user: str = ""
    repeat: Repeat | None = None
    setups: tuple[GroupSetup, ...] | None = None  # one for each group

    def without_secrets(self) -> "Request":
        setups = self.setups and tuple(setup._replace(user_data=None) for setup in self.setups)
        return self._replace(ssh_key=None, user_data=None, setups=setups)

    def setup_of(self, group: int) -> GroupSetup:
        """With the lease's own image and user data, where the group has none."""
        name, image, user_data = self.setups[group] if self.setups else GroupSetup()
        return GroupSetup(name, image or self.image, self.user_data if user_data is None else user_data)

    def images(self) -> list[Image]:
        """Those that its VMs boot from. If there are several, `image` is their bundle."""
        return [*dict.fromkeys(filter(None, (self.setup_of(group).image for group in range(len(self.groups)))))]

    def hostnames(self) -> Iterator[str]:
        """Of VM 1, VM 2, ... Those of groups with no name are numbered through the lease."""
        first = 1
        for group, (vms, _) in enumerate(self.groups):
            if not (name := self.setup_of(group).name):
                yield from (f"{UNNAMED}{number}" for number in range(first, first + vms))
            elif vms == 1:
                yield name
            else:
                yield from (f"{name}{'-' * name[-1].isdigit()}{number}" for number in range(1, vms + 1))
            first += vms


class InvalidRequestError(ValueError):
    """The request is wrong in itself. The message names the field."""
