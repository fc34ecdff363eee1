"""A lease, the runs of its VMs, and the steps that lead into and out of a run."""

from dataclasses import dataclass, field
from math import ceil
from typing import Literal, NamedTuple, TypeAlias

from haizead.model.booking import FOREVER, Booking, Placement
from haizead.model.request import Request
from haizead.model.site import Demand
from haizead.model.states import FINAL, MOVES, State

Phase: TypeAlias = Literal["planned", "starting", "running", "suspending", "stopping", "over"]
# How a run ends: with the lease's work done, saved or thrown away, or before it began.
Ending: TypeAlias = Literal["finish", "suspend", "requeue", "withdraw"]
# What keeps a lease's next run from starting as planned.
Hindrance: TypeAlias = Literal["no room", "occupied hosts", "slow copy", "slow start", "slow stop"]
StepKind: TypeAlias = Literal["transfer", "migrate", "resume", "suspend"]


@dataclass(slots=True, eq=False)
class Step:
    """One turn on a link or on disks, planned for [start, end)."""

    kind: StepKind
    start: int
    end: int
    placement: Placement  # the VMs concerned; empty for a transfer to whichever hosts the run will have
    source: Placement = ()  # of a migration
    began: int | None = None
    ended: int | None = None
    failed: bool = False


@dataclass(slots=True, eq=False)
class Run:
    """One stay of a lease's VMs on hosts. `booking` holds the hosts, and work is planned for [start, end).

    Before the work the VMs boot or resume, and after it they shut down or suspend, all within the booking.
    """

    booking: Booking
    start: int
    end: int
    phase: Phase = "planned"
    resumes: bool = False
    ending: Ending = "finish"
    blocker: int | None = None  # the lease that it ends early for
    steps: tuple[Step, ...] = ()  # in order
    # What really happened.
    occupied: int | None = None
    up: int | None = None
    started: int | None = None
    ended: int | None = None
    vacated: int | None = None
    lost: bool = False  # its work is thrown away, and the lease goes back to the queue
    failures: int = 0  # of the action in hand

    @property
    def next_step(self) -> Step | None:
        for step in self.steps:
            if step.ended is None:
                return step
        return None

    def steps_of(self, *kinds: StepKind) -> tuple[Step, ...]:
        return tuple(step for step in self.steps if step.kind in kinds)


class Change(NamedTuple):
    time: int
    by: str
    what: str


class Receipt(NamedTuple):
    """For a change that came with a request id, so that it is not made twice."""

    user: str
    request_id: str
    digest: str  # of what was asked


@dataclass(slots=True)
class Pace:
    """The progress of a lease whose VMs may get less bandwidth than they ask for, in seconds at full speed."""

    work: int
    done: float = 0  # by `since`
    since: int = 0
    speed: float = 0

    def change(self, time: int, speed: float) -> None:
        self.done += self.speed * max(0, time - self.since)
        self.since, self.speed = time, speed

    def time_for(self, work: float) -> int:
        """When that much of it will be done, if nothing changes."""
        return self.since + ceil(round((work - self.done) / self.speed, 6)) if self.speed else FOREVER


@dataclass(slots=True, eq=False)
class Lease:
    id: int
    request: Request
    demand: Demand
    submitted: int
    history: list[tuple[int, State]]
    work: int  # seconds: its duration, with the overhead of running in VMs, at the least share of bandwidth
    work_left: int  # at the start of its present or next run
    state: State = "new"
    reason: str = ""
    runs: list[Run] = field(default_factory=list)
    run: Run | None = None  # the last of `runs`, until it is over
    later_runs: tuple[Run, ...] = ()  # booked for a deadline lease, to follow `run`
    saved: Placement = ()  # where its suspended VMs lie
    future_booking: Booking | None = None  # room kept for a lease in the queue; not a promise
    first_expected_start: int | None = None
    earliest_start: int | None = None
    late_by: int = 0
    price: float | None = None
    surcharge: float = 0  # the part of the price that is for its victims
    outcome: Literal["too dear", "won", "missed"] | None = None
    pace: Pace | None = None
    series: int | None = None  # the id of the first occurrence
    original: Request | None = None  # if it has been changed since
    changes: tuple[Change, ...] = ()
    receipts: tuple[Receipt, ...] = ()
    warned_of: int | None = None  # the end that the last warning gave
    hindrance: Hindrance | None = None
    rank: int = 0  # its place in the queue, if a policy has given it one; not stored

    def become(self, state: State, now: int, reason: str = "") -> None:
        assert state in MOVES[self.state], f"lease {self.id} cannot go from {self.state} to {state}"
        self.state = state
        self.reason = reason
        self.history.append((now, state))

    def remark(self, sentence: str) -> None:
        self.reason = f"{self.reason} {sentence}".lstrip()

    def lose_work(self) -> None:
        self.work_left = self.work
        if self.pace:
            self.pace = Pace(self.pace.work)
        for run in self.runs:
            run.lost = True

    @property
    def waiting(self) -> bool:
        """It is in the queue or the auction, to start or to resume."""
        return self.run is None and self.state in ("queued", "suspended")

    @property
    def work_end(self) -> int:
        """When the work of its present run will stop, if nothing changes."""
        assert self.run
        return min(self.run.end, self.pace.time_for(self.pace.work)) if self.pace else self.run.end

    @property
    def queue_key(self) -> tuple[int, int]:
        return self.rank or self.id, self.id

    @property
    def settled(self) -> bool:
        """It has finished and nothing of it is left on a host, so it will never change again."""
        return self.run is None and self.state in FINAL
