"""Built-in admission policies."""

from haizead.plugins import Lease, Site


class NoReservations:
    def refusal(self, lease: Lease, site: Site) -> str | None:
        return "This site takes no reservations." if lease.kind == "reservation" else None
