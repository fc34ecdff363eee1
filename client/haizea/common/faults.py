"""What can go wrong in a call."""

from enum import IntEnum

from haizea.common.replies import Lease


class FaultCode(IntEnum):
    INVALID = 400
    NOT_AUTHENTICATED = 401
    NOT_ALLOWED = 403
    UNKNOWN_ID = 404
    CONFLICT = 409
    OVER_LIMIT = 429
    INTERNAL = 500
    CANNOT_STORE = 503


class HaizeaError(Exception):
    """The base of the client's errors."""


class Fault(HaizeaError):  # noqa: N818 (XML-RPC's word)
    """The call was refused, and changed nothing. Compare `code` with `FaultCode`."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class Unreachable(HaizeaError):  # noqa: N818
    """No daemon answered, so whether the call took effect is unknown."""

    request_id: str | None = None  # of the request, which may be sent again with it
    may_have_arrived = True  # false if it is known that the call never left


class LeaseError(HaizeaError):
    """The `lease` can no longer become what was waited for."""

    def __init__(self, lease: Lease) -> None:
        super().__init__(lease)
        self.lease = lease

    def __str__(self) -> str:
        return f"lease {self.lease.get('id')} is {self.lease['state']}. {self.lease['reason']}".rstrip(". ")
