"""What a user asks for."""

from typing import Literal, NamedTuple, TypeAlias

from haizead.model.resources import Group

Kind: TypeAlias = Literal["reservation", "immediate", "best-effort", "deadline"]


class Image(NamedTuple):
    id: str
    size_mib: int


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

    def without_secrets(self) -> "Request":
        return self._replace(ssh_key=None, user_data=None)


class InvalidRequestError(ValueError):
    """The request is wrong in itself. The message names the field."""
