"""A lease, and the runs of its VMs."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from haizead.model.booking import Booking
from haizead.model.request import Request
from haizead.model.site import Demand
from haizead.model.states import FINAL, MOVES, State

Phase: TypeAlias = Literal["planned", "starting", "running", "stopping", "over"]


@dataclass(slots=True, eq=False)
class Run:
    """One stay of a lease's VMs on hosts. `booking` holds the hosts, and work is planned for [start, end)."""

    booking: Booking
    start: int
    end: int
    phase: Phase = "planned"
    # What really happened.
    occupied: int | None = None
    started: int | None = None
    ended: int | None = None
    vacated: int | None = None
    lost: bool = False  # its work is thrown away, and the lease goes back to the queue
    failures: int = 0  # of the action in hand


@dataclass(slots=True, eq=False)
class Lease:
    id: int
    request: Request
    demand: Demand
    submitted: int
    history: list[tuple[int, State]]
    state: State = "new"
    reason: str = ""
    runs: list[Run] = field(default_factory=list)
    run: Run | None = None  # the last of `runs`, until it is over
    future_booking: Booking | None = None  # room kept for a queued lease; not a promise
    first_expected_start: int | None = None
    earliest_start: int | None = None
    late_by: int = 0

    def become(self, state: State, now: int, reason: str = "") -> None:
        assert state in MOVES[self.state], f"lease {self.id} cannot go from {self.state} to {state}"
        self.state = state
        self.reason = reason
        self.history.append((now, state))

    def remark(self, sentence: str) -> None:
        self.reason = f"{self.reason} {sentence}".lstrip()

    @property
    def settled(self) -> bool:
        """It has finished and nothing of it is left on a host, so it will never change again."""
        return self.run is None and self.state in FINAL

    @property
    def work_done(self) -> int:
        """Seconds of work in the runs that have ended and count."""
        work = 0
        for run in self.runs:
            if run.started is not None and run.ended is not None and not run.lost:
                work += run.ended - run.started
        return work
