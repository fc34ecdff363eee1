"""What differs between the kinds of lease."""

from typing import NamedTuple

from haizead.model.request import Kind


class Traits(NamedTuple):
    is_promise: bool  # it is accepted with a time; any other waits in the queue
    can_wait: bool = False  # it was promised no start, so it can be sent back to start again
    has_deadline: bool = False  # its runs may be moved and split, as long as the last ends in time
    has_fixed_period: bool = False  # a late start does not move its end
    has_own_start: bool = False  # its user says from when, so a change can have it booked afresh
    starts_at_once: bool = False


TRAITS: dict[Kind, Traits] = {
    "reservation": Traits(is_promise=True, has_fixed_period=True, has_own_start=True),
    "immediate": Traits(is_promise=True, starts_at_once=True),
    "deadline": Traits(is_promise=True, can_wait=True, has_deadline=True, has_own_start=True),
    "best-effort": Traits(is_promise=False, can_wait=True),
}
