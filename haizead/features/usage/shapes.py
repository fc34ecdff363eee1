"""What `site.usage` takes and returns."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Struct, field

from haizead.contract.fields import MomentOrNow
from haizead.contract.replies import Reply
from haizead.formats import values
from haizead.formats.recurrence import zone_name
from haizead.formats.validation import list_of, require_kind, taking

_BY = list_of(values.choice(("user", "month")), 2)


@taking("string", like=_BY)
def _by(value: object) -> object:
    require_kind(value, (str, list), "user, month, or a list of both")
    return _BY([value] if isinstance(value, str) else value)


class UsageQuestion(Struct):
    start: MomentOrNow | None = None
    end: MomentOrNow = "now"
    by: Annotated[Sequence[str], _by] = ()
    zone: Annotated[str, zone_name] = "UTC"


class Allowance(Reply):
    limit: float
    spent: float
    booked: float
    left: float


class Budget(Reply):
    cpu_hours: Allowance | None = None
    charges: Allowance | None = None
    start: str | None = field(default=None, name="from")
    until: str | None = None


class ProjectUse(Reply, kw_only=True):
    """With its children's."""

    project: str
    parent: str | None = None
    weight: float
    quota: dict[str, float]
    share: float
    used_share: float
    vm_hours: float
    cpu_hours: float
    memory_gib_hours: float
    charges: float
    budget: Budget | None = None


class UsageRow(Reply, kw_only=True):
    """Of a project's own leases, without its children's, so that rows add up."""

    month: str | None = None
    project: str
    user: str | None = None
    vm_hours: float
    cpu_hours: float
    memory_gib_hours: float
    charges: float
    user_has_left: bool | None = None


class Usage(Reply):
    start: str
    end: str
    projects: list[ProjectUse]
    rows: list[UsageRow] | None = None
