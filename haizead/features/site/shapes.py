"""What the methods about the whole site take and return."""

from haizead.contract.fields import Duration, MomentOrNow
from haizead.contract.replies import Reply
from haizead.contract.request_fields import RoomFields


class RoomQuestion(RoomFields, kw_only=True):
    duration: Duration
    after: MomentOrNow | None = None


class Availability(Reply):
    inexact: bool | None = None  # the search was cut short, so there may be an earlier start
    earliest_start: str | None = None
    reason: str | None = None  # why they never fit
