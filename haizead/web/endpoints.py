"""Where each method is in the JSON API, and what it returns. Its fields and its help are the method's own."""

from typing import Any, NamedTuple

from haizea.common import replies as types

PREFIX = "/api/v1"


class Endpoint(NamedTuple):
    verb: str
    path: str  # a part in braces is a field
    method: str
    returns: Any

    @property
    def has_body(self) -> bool:
        return self.verb in ("POST", "PATCH")

    @property
    def path_fields(self) -> list[str]:
        return [part[1:-1] for part in self.path.split("/") if part.startswith("{")]


ENDPOINTS = (
    Endpoint("POST", "/leases", "lease.create", types.Lease),
    Endpoint("GET", "/leases", "lease.list", types.LeasePage),
    Endpoint("GET", "/leases/{id}", "lease.get", types.Lease),
    Endpoint("PATCH", "/leases/{id}", "lease.update", types.Lease),
    Endpoint("DELETE", "/leases/{id}", "lease.end", types.Lease),
    Endpoint("POST", "/leases/{id}/cancel", "lease.cancel", types.Lease),
    Endpoint("POST", "/leases/{id}/release", "lease.release", types.Lease),
    Endpoint("POST", "/leases/{id}/check-in", "lease.check_in", types.Lease),
    Endpoint("POST", "/leases/{id}/heartbeat", "lease.heartbeat", types.Lease),
    Endpoint("GET", "/leases/{id}/credentials", "lease.credentials", types.Credentials),
    Endpoint("GET", "/leases/{id}/log", "machine.log", types.ConsoleLog),
    Endpoint("POST", "/leases/{id}/power", "machine.power", types.Lease),
    Endpoint("POST", "/leases/{id}/keep-disks", "disks.keep", types.Disks),
    Endpoint("POST", "/leases/{id}/save-image", "image.save", types.Image),
    Endpoint("POST", "/leases/{id}/add-seats", "seat.add", types.Reseating),
    Endpoint("POST", "/leases/{id}/remove-seats", "seat.remove", types.Reseating),
    Endpoint("POST", "/leases/{id}/reset-seat", "seat.reset", types.Lease),
    Endpoint("GET", "/queue", "lease.queue", types.LeasePage),
    Endpoint("GET", "/events", "events.since", types.EventPage),
    Endpoint("POST", "/availability", "site.availability", types.Availability),
    Endpoint("GET", "/calendar", "site.calendar", dict[str, Any]),
    Endpoint("GET", "/usage", "site.usage", dict[str, Any]),
    Endpoint("GET", "/rates", "site.rates", list[dict[str, Any]]),
    Endpoint("GET", "/statistics", "site.statistics", dict[str, Any]),
    Endpoint("GET", "/disks", "disks.list", list[types.Disks]),
    Endpoint("POST", "/disks/{name}/adopt", "disks.adopt", types.Disks),
    Endpoint("DELETE", "/disks/{name}", "disks.remove", types.Disks),
    Endpoint("GET", "/images", "site.images", list[types.Image]),
    Endpoint("DELETE", "/images/{name}", "image.remove", types.Image),
    Endpoint("POST", "/images/{name}/publish", "image.publish", types.Image),
    Endpoint("GET", "/hosts", "site.hosts", list[types.Host]),
    Endpoint("POST", "/hosts/{name}/drain", "host.drain", types.Host),
    Endpoint("POST", "/hosts/{name}/enable", "host.enable", types.Host),
    Endpoint("GET", "/maintenance", "maintenance.list", list[types.Window]),
    Endpoint("POST", "/maintenance", "maintenance.add", types.Window),
    Endpoint("DELETE", "/maintenance/{id}", "maintenance.remove", types.Window),
    Endpoint("GET", "/me", "user.get", types.User),
    Endpoint("PATCH", "/me", "user.update", types.User),
    Endpoint("GET", "/users", "user.list", list[types.User]),
    Endpoint("POST", "/users", "user.add", types.User),
    Endpoint("DELETE", "/users/{name}", "user.remove", types.User),
    Endpoint("POST", "/rosters", "user.add_roster", list[types.User]),
    Endpoint("GET", "/former", "former.list", list[types.Former]),
    Endpoint("POST", "/former/{id}/hand-back", "former.hand_back", types.Former),
    Endpoint("GET", "/tokens", "token.list", list[types.Token]),
    Endpoint("POST", "/tokens", "token.add", types.Token),
    Endpoint("DELETE", "/tokens/{id}", "token.revoke", types.Token),
    Endpoint("GET", "/keys", "key.list", list[str]),
    Endpoint("POST", "/keys", "key.add", list[str]),
    Endpoint("POST", "/keys/remove", "key.remove", list[str]),
)
