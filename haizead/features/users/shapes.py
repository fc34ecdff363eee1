"""What the methods on users, their tokens and their keys take and return."""

from haizead.contract.replies import Reply


class RosterReading(Reply):
    columns: dict[str, str]  # of name, email and role: the heading, or else the number
    notes: list[str]  # on what was passed over


class User(Reply):
    name: str
    projects: dict[str, str]  # their role in each
    admin: bool
    email: str | None = None
    added_by: str | None = None
    unconfirmed: list[str] | None = None  # projects in which a restore has brought their role back
    default_project: str | None = None  # this and the next are for the caller
    mail: list[str] | None = None
    new: bool | None = None  # this and the next three are in the reply to adding them
    token: str | None = None
    reading: RosterReading | None = None  # for the first of a roster
    role: str | None = None
    deleted: bool | None = None  # this and the next are in the reply to removing them
    seats_left: list[int] | None = None


class Former(Reply):
    id: str
    kind: str  # "user" or "project"
    name: str
    left: str


class Token(Reply):
    id: int
    user: str
    label: str
    created: str
    feed: bool
    projects: list[str] | None = None  # if it works only in those
    token: str | None = None  # this and the next are shown once
    path: str | None = None
