"""Who is calling, and over which connection."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from haizea import Fault, FaultCode
from haizead.model.disks import DiskSet
from haizead.model.lease import Lease


@dataclass
class Connection:
    identify: Callable[[], "Caller"]  # raises fault 401
    is_closed: bool = False
    on_close: Callable[[], object] | None = None

    def close(self) -> None:
        self.is_closed = True
        if self.on_close:
            self.on_close()


class Caller(NamedTuple):
    name: str  # empty for whoever calls a daemon that has no users
    is_admin: bool
    projects: frozenset[str] = frozenset()  # with their descendants
    default_project: str = "default"  # of a request that names none
    connection: Connection | None = None

    @property
    def visible(self) -> frozenset[str] | None:
        """The projects whose leases it sees, or None for all."""
        return None if self.is_admin else self.projects

    def may_use(self, project: str) -> bool:
        return self.is_admin or project in self.projects

    def require(self, lease: Lease) -> Lease:
        if not self.may_use(lease.request.project):
            raise Fault(FaultCode.NOT_ALLOWED, f"lease {lease.id} belongs to a project that {self.name} is not in")
        return lease

    def may_enter(self, lease: Lease) -> bool:
        """To change a lease is one thing, and to get into its VMs another."""
        return self.is_admin or (self.name == lease.request.user and self.may_use(lease.request.project))

    def require_entry(self, lease: Lease) -> Lease:
        if not self.may_enter(self.require(lease)):
            raise Fault(
                FaultCode.NOT_ALLOWED,
                f"only its owner and admins get at the VMs and disks of lease {lease.id}",
            )
        return lease

    def require_disks(self, disks: DiskSet) -> DiskSet:
        """They are as private as the VMs that wrote them. Those from before the site had users are the project's."""
        if not self.is_admin and disks.user not in (self.name, ""):
            raise Fault(
                FaultCode.NOT_ALLOWED,
                f"the disks {disks.name} are {disks.user}'s, and only they and admins may use them",
            )
        return disks

    def reauthenticated(self) -> "Caller":
        """With the rights that it has now, or fault 401: while a call waits, tokens are revoked and users change."""
        return self.connection.identify()._replace(connection=self.connection) if self.connection else self

    def confirm(self) -> None:
        """Raises unless it still has the rights that its call was checked against."""
        now = self.reauthenticated()
        if not now.is_admin and (self.is_admin or not self.projects <= now.projects):
            raise Fault(FaultCode.NOT_ALLOWED, f"the rights of {now.name} were cut while this call waited")
