"""The typed client."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, cast

from haizea._errors import Unreachable
from haizea._types import Availability, Host, Lease

DEFAULT_SERVER = "http://127.0.0.1:42493"
FINAL_STATES = ("done", "cancelled", "rejected", "failed")
_POLL_INTERVAL_S = 0.25
_RESTART_PATIENCE_S = 30

Amounts = Mapping[str, float | str]


class Client:
    """Talks to one daemon. Calls raise `Fault` when refused and `Unreachable` when unanswered."""

    def __init__(self, server: str | None = None, *, token: str | None = None, timeout: float = 30) -> None:
        """`server` and `token` default to HAIZEA_SERVER and HAIZEA_TOKEN. `timeout` is in seconds a call."""
        # Imported here, so that the simulator can share this package's parsers without loading an HTTP stack.
        from haizea._transport import Transport

        server = server or os.environ.get("HAIZEA_SERVER") or DEFAULT_SERVER
        self._transport = Transport(server, token or os.environ.get("HAIZEA_TOKEN"), timeout)

    def call(self, method: str, fields: Mapping[str, object] | None = None) -> Any:
        """Calls any method of the API. Fields that are None are left out."""
        return self._transport.call(method, fields or {})

    def request(
        self,
        *,
        duration: int | str | timedelta,
        start: datetime | Literal["now"] | str | None = None,
        deadline: datetime | str | None = None,
        vms: int | None = None,
        resources: Amounts | None = None,
        groups: Sequence[Mapping[str, object]] | None = None,
        preemptible: bool | None = None,
        image: str | Mapping[str, int | str] | None = None,
        ssh_key: str | None = None,
        user_data: str | None = None,
        name: str | None = None,
        project: str | None = None,
        input_hosts: str | Sequence[str] | None = None,
        bid: float | None = None,
        request_id: str | None = None,
        dry_run: bool = False,
    ) -> Lease:
        """Asks for a lease. One that does not fit comes back in state `rejected`; that is no error."""
        fields = {
            "duration": _seconds(duration), "start": start, "vms": vms, "resources": resources, "groups": groups,
            "preemptible": preemptible, "image": image, "name": name, "project": project, "bid": bid,
            "ssh_key": ssh_key, "user_data": user_data, "deadline": deadline, "input_hosts": input_hosts,
            "request_id": request_id or new_request_id(), "dry_run": dry_run,
        }  # fmt: skip
        return cast(Lease, self.call("lease.create", fields))

    def get(self, lease_id: int) -> Lease:
        return cast(Lease, self.call("lease.get", {"id": lease_id}))

    def cancel(self, lease_id: int) -> Lease:
        return cast(Lease, self.call("lease.cancel", {"id": lease_id}))

    def leases(self, *, state: str | None = None, project: str | None = None) -> Iterator[Lease]:
        """The unfinished leases, those in one state, or with `state="all"` every one, in id order."""
        return self._pages("lease.list", {"state": state, "project": project})

    def queue(self) -> Iterator[Lease]:
        """The queued leases in order of service, each with its `reason` and `expected_start`."""
        return self._pages("lease.queue", {})

    def hosts(self) -> list[Host]:
        return cast(list[Host], self.call("site.hosts"))

    def drain(
        self,
        name: str,
        *,
        start: datetime | str | None = None,
        end: datetime | str | None = None,
        dry_run: bool = False,
    ) -> Host:
        """Takes a host out of use. The reply's `leases` say what that does to each lease that was to use it."""
        return cast(Host, self.call("host.drain", {"name": name, "start": start, "end": end, "dry_run": dry_run}))

    def enable(self, name: str) -> Host:
        return cast(Host, self.call("host.enable", {"name": name}))

    def availability(
        self,
        *,
        duration: int | str | timedelta,
        vms: int | None = None,
        resources: Amounts | None = None,
        groups: Sequence[Mapping[str, object]] | None = None,
        image: str | Mapping[str, int | str] | None = None,
        project: str | None = None,
        input_hosts: str | Sequence[str] | None = None,
        after: datetime | str | None = None,
    ) -> Availability:
        """The `earliest_start` at which such a reservation would be accepted, or the `reason` why it never would."""
        fields = {"duration": _seconds(duration), "vms": vms, "resources": resources, "groups": groups, "after": after}
        return cast(
            Availability,
            self.call("site.availability", fields | {"image": image, "project": project, "input_hosts": input_hosts}),
        )

    def wait(self, lease_id: int, *, state: str = "done", timeout: float | None = None) -> Lease:
        """Returns the lease once it has been in `state` or has finished, riding out a restart of the daemon.

        Raises TimeoutError after `timeout` seconds.
        """
        lease = self.get(lease_id)
        began = last_answer = time.monotonic()
        while not (lease["state"] in FINAL_STATES or has_been(lease, state)):
            if timeout is not None and time.monotonic() - began >= timeout:
                raise TimeoutError(f"lease {lease_id} is still {lease['state']} after {timeout:g} s")
            time.sleep(_POLL_INTERVAL_S)
            try:
                lease, last_answer = self.get(lease_id), time.monotonic()
            except Unreachable:
                if time.monotonic() - last_answer > _RESTART_PATIENCE_S:
                    raise
        return lease

    def _pages(self, method: str, fields: dict[str, object]) -> Iterator[Lease]:
        while True:
            page = self.call(method, fields)
            yield from page["leases"]
            if "next" not in page:
                return
            fields["after"] = page["next"]


def new_request_id() -> str:
    return os.urandom(12).hex()


def has_been(lease: Lease, state: str) -> bool:
    return any(change["state"] == state for change in lease.get("history", ()))


def _seconds(duration: int | str | timedelta) -> float | str:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration
