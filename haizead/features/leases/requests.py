"""How large a request may be, whichever method makes or changes it."""

from haizea.common.faults import Fault, FaultCode
from haizead.model.request import Request

MOST_SEATS_IN_A_SERIES = 50_000
MOST_TEXT_IN_A_SERIES = 2_000_000


def is_too_large(request: Request, most_vms: int) -> bool:
    return sum(group.vms for group in request.groups) > most_vms


def require_size(request: Request, most_vms: int) -> None:
    if is_too_large(request, most_vms):
        raise Fault(FaultCode.OVER_LIMIT, f"vms: a lease has at most {most_vms:,} here (limits.vms)")


def require_series_size(characters: int, seats: int) -> None:
    """Both are over all of its occurrences. It is for when a series is booked, and for any change that adds to it."""
    if characters > MOST_TEXT_IN_A_SERIES:
        most = f"{MOST_TEXT_IN_A_SERIES:,} characters of user_data, ssh_key, input_hosts, seats, tags and where"
    elif seats > MOST_SEATS_IN_A_SERIES:
        most = f"{MOST_SEATS_IN_A_SERIES:,} seats"
    else:
        return
    raise Fault(FaultCode.OVER_LIMIT, f"the occurrences of a series have at most {most} between them")
