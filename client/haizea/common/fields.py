"""The simple fields of a request: single values that go from the user to the lease as they are given.

Their flags, checks, help, stored form, views and columns all follow from this table. Each is also a keyword of
`Client.request` and a field of the daemon's `Request`.
"""

from typing import Literal, NamedTuple, NotRequired, TypedDict


class Field(NamedTuple):
    # A word is text that is not empty, and a name has only letters, digits and . _ -
    kind: Literal["text", "word", "name", "choice", "long text", "number", "flag", "hosts", "ssh keys"]
    metavar: str
    help: str
    label: str = ""  # of its line in `haizea show`, unless that has code of its own for it
    is_secret: bool = False  # its flag names a file, and it is never shown
    has_column: bool = True  # in workloads in CSV
    affects_room: bool = False  # so a question about availability takes it too
    choices: tuple[str, ...] = ()


FIELDS = {
    "ssh_key": Field(
        "ssh keys", "FILE", "public keys to let in, such as ~/.ssh/id_ed25519.pub", is_secret=True, has_column=False
    ),
    "user_data": Field("long text", "FILE", "for cloud-init", is_secret=True, has_column=False),
    "name": Field("text", "NAME", "a label of your own"),
    "project": Field("word", "PROJECT", "whose quota and share it counts against", affects_room=True),
    "input_hosts": Field(
        "hosts", "HOSTS", "those that hold its input, such as 'node[1,5]'", label="Input on", affects_room=True
    ),
    "bid": Field("number", "AMOUNT", "the most that you will pay"),
    "request_id": Field("word", "KEY", "repeating a request with its key makes no second lease", has_column=False),
    "disks": Field("name", "NAME", "keep its disks under this name, or boot those that have it", has_column=False),
    "discard": Field("flag", "", "delete its disks at its end, with no days of grace", has_column=False),
    "on_poweroff": Field(
        "choice",
        "ACTION",
        "when a guest powers off: end (default), keep or restart it",
        "On power-off",
        has_column=False,
        choices=("end", "keep", "restart"),
    ),
}
ROOM_FIELDS = [name for name, field in FIELDS.items() if field.affects_room]


class ShownFields(TypedDict):
    """Those that come back in a lease."""

    name: str
    project: str
    input_hosts: NotRequired[str]
    bid: NotRequired[float]
    request_id: NotRequired[str]
    disks: NotRequired[str]
    discard: NotRequired[bool]
    on_poweroff: NotRequired[str]
