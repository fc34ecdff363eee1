"""The shapes of the daemon's replies. Times are ISO 8601 strings, and a field with no value is left out."""

from typing import Any, NotRequired, TypedDict

from haizea.common.fields import ShownFields

FINAL_STATES = ("done", "cancelled", "rejected", "failed")


class Image(TypedDict):
    id: str
    size: int
    project: NotRequired[str]  # this and the rest are for a project's own
    user: NotRequired[str]
    added: NotRequired[str]
    published: NotRequired[bool]
    sha256: NotRequired[str]


class Disks(TypedDict):
    name: str
    project: str
    vms: int
    size: int
    hosts: dict[str, int]
    made_by: int
    user: NotRequired[str]
    image: NotRequired[str]
    lease: NotRequired[int]
    expires: NotRequired[str]
    used: NotRequired[int]
    set_aside: NotRequired[bool]
    moving: NotRequired[bool]
    seats: NotRequired[list[str]]


class Rules(TypedDict):
    where: NotRequired[dict[str, str | list[str]]]
    spread: NotRequired[str]
    together: NotRequired[str]
    exclusive: NotRequired[bool]


class Group(Rules):
    vms: int
    resources: dict[str, float]
    name: NotRequired[str]
    image: NotRequired[Image]
    input_hosts: NotRequired[str]


class Reservation(TypedDict):
    type: str
    state: str
    start: str
    end: str
    hosts: dict[str, int]
    group_hosts: NotRequired[list[dict[str, int]]]
    planned_start: NotRequired[str]
    planned_end: NotRequired[str]
    reads_from: NotRequired[dict[str, int]]
    from_hosts: NotRequired[dict[str, int]]
    preempted_by: NotRequired[int]
    lost: NotRequired[bool]
    failed: NotRequired[bool]


class Machine(TypedDict):
    name: str
    host: str
    group: int
    hostname: str
    usable: bool
    login: NotRequired[str]
    state: NotRequired[str]
    reason: NotRequired[str]  # what is wrong with it
    console: NotRequired[str]  # its last lines then, for those who may read them
    address: NotRequired[str]
    shares: NotRequired[dict[str, float]]
    devices: NotRequired[list[str]]  # PCI addresses on its host
    seat: NotRequired[str]


class StateChange(TypedDict):
    time: str
    state: str


class Change(TypedDict):
    time: str
    what: str
    by: NotRequired[str]


class Event(TypedDict):
    disks: NotRequired[str]  # in a warning: what becomes of them
    id: int
    time: str
    type: str
    lease: NotRequired[int]
    project: NotRequired[str]
    state: NotRequired[str]
    reason: NotRequired[str]
    at_risk: NotRequired[bool]
    what: NotRequired[str]
    by: NotRequired[str]
    at: NotRequired[str]
    host: NotRequired[str]
    machine: NotRequired[str]
    name: NotRequired[str]  # of disks, an image or a user
    users: NotRequired[int]
    seat: NotRequired[str]
    window: NotRequired[int]
    start: NotRequired[str]
    end: NotRequired[str]


class Lease(ShownFields, Rules):
    id: NotRequired[int]  # a dry run has none
    kind: str
    state: str
    reason: str
    at_risk: bool
    usable: bool
    submitted: str
    vms: int
    resources: NotRequired[dict[str, float]]
    groups: NotRequired[list[Group]]
    duration: int
    preemptible: bool
    reservations: list[Reservation]
    history: NotRequired[list[StateChange]]
    changes: NotRequired[list[Change]]
    user: NotRequired[str]
    repeat: NotRequired[dict[str, Any]]
    series: NotRequired[int]
    occurrences: NotRequired[list[str]]  # in the reply to a request that repeats
    skipped: NotRequired[list[str]]  # likewise, with skip_clashes
    why_skipped: NotRequired[list[str]]
    changed: NotRequired[list[int]]  # in the reply to changing later occurrences
    cancelled: NotRequired[list[int]]  # in the reply to cancelling a series
    machines: NotRequired[list[Machine]]
    start: NotRequired[str]
    end: NotRequired[str]
    requested_start: NotRequired[str]
    requested_end: NotRequired[str]
    earliest_start: NotRequired[str]
    expected_start: NotRequired[str]
    place: NotRequired[int]  # in the queue of the whole site, from 1
    user_has_left: NotRequired[bool]
    first_expected_start: NotRequired[str]
    grace: NotRequired[int]
    kept_as: NotRequired[str]
    kept_until: NotRequired[str]
    late_by: NotRequired[int]
    lost_host: NotRequired[bool]  # it has gone on without the VMs that were there
    image: NotRequired[Image]
    deadline: NotRequired[str]
    work_done: NotRequired[int]
    price: NotRequired[float]
    surcharge: NotRequired[float]
    further_cost: NotRequired[float]  # what it adds to the prices of its project's leases that it preempts
    total_cost: NotRequired[float]  # of a dry run: the prices and further costs of all its occurrences
    charge: NotRequired[float]
    seats: NotRequired[list[str]]
    tags: NotRequired[dict[str, str]]
    heartbeat: NotRequired[int]
    check_in: NotRequired[int]
    checked_in: NotRequired[str]


class LeasePage(TypedDict):
    leases: list[Lease]
    next: NotRequired[int]
    waiting: NotRequired[int]  # of the queue: how many in the whole site


class EventPage(TypedDict):
    events: list[Event]
    next: int
    gap: NotRequired[bool]  # some that were asked for are no longer kept


class Login(TypedDict):
    hostname: str
    login: str
    host_key: str


class Credentials(TypedDict):
    private_key: str
    machines: list[Login]


class ConsoleLog(TypedDict):
    text: str


class Refusal(TypedDict):
    id: int
    reason: str


class Reseating(TypedDict):
    changed: list[int]
    unchanged: list[Refusal]


class RosterReading(TypedDict):
    columns: dict[str, str]  # of name, email and role: the heading, or else the number
    notes: list[str]  # on what was passed over


class User(TypedDict):
    name: str
    projects: dict[str, str]  # their role in each
    admin: bool
    email: NotRequired[str]
    added_by: NotRequired[str]
    unconfirmed: NotRequired[list[str]]  # projects in which a restore has brought their role back
    default_project: NotRequired[str]  # this and the next are for the caller
    mail: NotRequired[list[str]]
    new: NotRequired[bool]  # this and the next two are in the reply to adding them
    token: NotRequired[str]
    role: NotRequired[str]
    reading: NotRequired[RosterReading]  # for the first of a roster
    deleted: NotRequired[bool]  # this and the next are in the reply to removing them
    seats_left: NotRequired[list[int]]


class Former(TypedDict):
    id: str
    kind: str  # "user" or "project"
    name: str
    left: str


class Token(TypedDict):
    id: int
    user: str
    label: str
    created: str
    feed: bool
    projects: NotRequired[list[str]]  # if it works only in those
    token: NotRequired[str]  # this and the next are shown once
    path: NotRequired[str]


class Drain(TypedDict):
    start: str
    end: NotRequired[str]


class Effect(TypedDict):
    id: int
    effect: str


class Window(Drain):
    id: NotRequired[int]  # a dry run has none
    hosts: NotRequired[str]
    reason: NotRequired[str]
    leases: NotRequired[list[Effect]]  # in the reply that adds it


class DisksEffect(TypedDict):
    name: str
    project: str
    effect: str


class Host(TypedDict):
    name: str
    state: str
    capacity: dict[str, float]
    use: dict[str, float]
    vms: int
    reason: NotRequired[str]
    drain: NotRequired[Drain]
    leases: NotRequired[list[Effect]]  # this and the next two are in the reply to a drain
    disks: NotRequired[list[DisksEffect]]
    replaced: NotRequired[list[Window]]
    way_out_shut: NotRequired[str]  # why
    exclusive: NotRequired[bool]  # one lease has it to itself
    labels: NotRequired[dict[str, str]]
    maintenance: NotRequired[Window]  # the present or next
    hosts: NotRequired[list["Host"]]  # each of them, if a call named several


class Availability(TypedDict):
    earliest_start: NotRequired[str]
    reason: NotRequired[str]  # why they never fit
    inexact: NotRequired[bool]  # the search was cut short, so there may be an earlier start
