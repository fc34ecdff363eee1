"""What a caller may ask for, whichever method it is asked with."""

from datetime import UTC, datetime

from haizea import Fault, FaultCode
from haizead.formats import values
from haizead.formats.request import request_of
from haizead.formats.validation import quoted
from haizead.model.request import Request
from haizead.service.api.method import Fields
from haizead.service.caller import Caller

EARLIEST_TIME = int(datetime.min.replace(tzinfo=UTC).timestamp())


def moment(value: object) -> int:
    """A time in the east of the year 1 is before any that can be written in UTC."""
    return max(EARLIEST_TIME, values.instant(value))


def request_for(caller: Caller, fields: Fields) -> Request:
    request = request_of({"project": caller.default_project} | fields)._replace(
        user=caller.name, repeat=fields.get("repeat")
    )
    if not caller.may_use(request.project):
        raise Fault(FaultCode.NOT_ALLOWED, f"project: {caller.name} is not in {quoted(request.project)}")
    return request


def is_too_large(request: Request, most_vms: int) -> bool:
    return sum(group.vms for group in request.groups) > most_vms


def require_size(request: Request, most_vms: int) -> None:
    if is_too_large(request, most_vms):
        raise Fault(FaultCode.OVER_LIMIT, f"vms: a lease has at most {most_vms:,} here (limits.vms)")
