"""What the manager asks of the hosts."""

from typing import Literal, NamedTuple, TypeAlias

from haizead.model.booking import Placement

Verb: TypeAlias = Literal["start", "stop"]


class Action(NamedTuple):
    """Safe to repeat. A lease has one in hand at a time, and its outcome is reported back to the manager."""

    verb: Verb
    lease_id: int
    run: int  # counts the lease's runs, so that a stale report matches nothing
    attempt: int
    placement: Placement
