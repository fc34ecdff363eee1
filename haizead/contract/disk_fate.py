"""Tells users what becomes of a lease's disks, and when."""

from haizea.common.durations import format_duration
from haizead.contract import replies
from haizead.formats.values import iso_time
from haizead.manager import Manager
from haizead.model.disks import MOST_DISKS
from haizead.model.lease import Lease
from haizead.model.states import FINAL


def add_fate_of_disks(manager: Manager, grace: int, lease: Lease, view: replies.Lease) -> None:
    """An unfinished lease has its `grace`, unless its disks are named. One that is over says what is left of them."""
    if lease.request.discard or lease.demand.vms > MOST_DISKS:
        grace = 0
    if lease.state not in FINAL:
        view.grace = None if lease.request.disks else grace
        return
    if lease.state == "rejected":  # any disks that it asked for are not its own
        return
    disks = manager.disks.kept.by_key.get(lease.disks_key or "")
    if not disks or not disks.places or not (disks.is_kept or grace):
        return
    view.kept_as = disks.name
    if not disks.is_lasting:
        view.kept_until = iso_time(disks.expires or manager.now + grace)  # the grace begins when its VMs have stopped


def fate_in_words(grace: int, lease: Lease) -> str:
    """For an unfinished lease."""
    if lease.request.disks:
        return f"Its disks are kept as {lease.request.disks}."
    if lease.demand.vms > MOST_DISKS:
        return f"Its disks are deleted when it ends, since it has more than {MOST_DISKS:,} VMs."
    keep = f"'haizea disks keep {lease.id} NAME'"
    if lease.request.discard or not grace:
        return f"Its disks are deleted when it ends, unless you keep them first with {keep}."
    return (
        f"Its disks are deleted {format_duration(grace)} after it ends, or sooner if their host runs short of room. "
        f"To keep them, use {keep}."
    )
