"""Built-in admission policies."""

from haizead.plugins import Lease


class NoReservations:
    def refusal(self, lease: Lease, now: int) -> str | None:
        return "This site takes no reservations." if lease.kind == "reservation" else None
