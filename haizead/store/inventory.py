"""Which of a lease's VMs is on which host. The scheduler only counts VMs; real ones need telling apart."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from haizead.drivers.naming import Vm, VmId
from haizead.model import hostset
from haizead.model.booking import Placement
from haizead.model.lease import Lease
from haizead.model.run import Run, Step

# Listing more at their boot would hold up the reactor. A larger lease's moves are gone through when it is asked about.
MOST_VMS_STORED = 10_000

Names = Sequence[str]  # of hosts, by position
Place = tuple[int, str]  # a VM's group and host


class _Entry(NamedTuple):
    moves: int = 0  # how many of the lease's boots, migrations and resumes it has taken in
    places: Sequence[Place] = ()  # of VM 1, VM 2, ...


class Inventory:
    """A VM is numbered at its boot. Each later move changes the stored hosts once, in the commit that has the move."""

    def __init__(self, stored: dict[int, dict[str, Any]]) -> None:
        self._entries = {key: _Entry(each["moves"], [*map(tuple, each["places"])]) for key, each in stored.items()}

    def vms(self, lease: Lease, names: Names) -> list[Vm]:
        """With the moves that are still to be committed. Empty before the first boot."""
        return [Vm(VmId(lease.id, number), *place) for number, place in enumerate(self._now(lease, names).places, 1)]

    def commit(self, lease: Lease, names: Names) -> str | None:
        """Returns what to store beside the lease."""
        if lease.settled or lease.demand.vms > MOST_VMS_STORED or not (entry := self._now(lease, names)).moves:
            self._entries.pop(lease.id, None)
            return None
        self._entries[lease.id] = entry
        return json.dumps(entry._asdict(), separators=(",", ":"))

    def _now(self, lease: Lease, names: Names) -> _Entry:
        """A lease that 2.0.0 stored has no entry, so all its moves are new."""
        taken_in, places = self._entries.get(lease.id, _Entry())
        moves = list(_moves(lease))
        for run, step in moves[taken_in:]:
            if step:
                places = _moved(places, _places(step.source, names), _places(step.placement, names))
            elif run.resumes:  # on shared storage VMs change hosts with no migration
                have, want = Counter(places), Counter(_places(run.booking.placement, names))
                places = _moved(places, sorted((have - want).elements()), sorted((want - have).elements()))
            else:
                places = _places(run.booking.placement, names)
        return _Entry(len(moves), places)


def has_vms(lease: Lease) -> bool:
    """Whether its VMs exist, running or saved."""
    return bool(lease.saved or (lease.run and lease.run.occupied is not None))


def is_at_work(lease: Lease) -> bool:
    """A lease stays active while its VMs are being stopped."""
    return lease.state == "active" and lease.run is not None and lease.run.phase == "running"


def destinations(vms: list[Vm], step: Step, names: Names) -> dict[Vm, str]:
    """Each VM that leaves in a migration, with the host that it goes to."""
    after = _moved([(vm.group, vm.host) for vm in vms], _places(step.source, names), _places(step.placement, names))
    return {vm: host for vm, (_, host) in zip(vms, after, strict=True) if host != vm.host}


def vms_in_step(vms: list[Vm], run: Run, step: Step, names: Names) -> list[Vm]:
    """Those whose turn it is in one step of a suspend or a resume."""
    earlier = run.steps[: run.steps.index(step)]
    done = Counter(place for other in earlier if other.kind == step.kind for place in _places(other.placement, names))
    indexes = _indexes([(vm.group, vm.host) for vm in vms])
    return [vms[indexes[place][done[place]]] for place in _places(step.placement, names)]


def _moves(lease: Lease) -> Iterator[tuple[Run, Step | None]]:
    """Each finished step of a migration, and each boot or resume. They only ever grow at the end."""
    for run in lease.runs:
        yield from ((run, step) for step in run.steps_of("migrate") if step.ended is not None and not step.failed)
        if run.occupied is not None:
            yield run, None


def _places(placement: Placement, names: Names) -> list[Place]:
    """One for each VM. In order of name, because a host's position changes with the configuration."""
    hosts = ((share, host) for share in placement for host in hostset.positions(share.hosts))
    return sorted((share.group, names[host]) for share, host in hosts for _ in range(share.vms))


def _indexes(places: Sequence[Place]) -> dict[Place, list[int]]:
    indexes: dict[Place, list[int]] = {}
    for index, place in enumerate(places):
        indexes.setdefault(place, []).append(index)
    return indexes


def _moved(places: Sequence[Place], sources: list[Place], targets: list[Place]) -> list[Place]:
    """Of the VMs in one place, the last leaves first."""
    indexes, after = _indexes(places), list(places)
    for source, (_, host) in zip(sources, targets, strict=True):
        after[indexes[source].pop()] = source[0], host
    return after
