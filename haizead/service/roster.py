"""Which of a lease's VMs is on which host. The scheduler only counts VMs; real ones need telling apart."""

from collections import Counter
from collections.abc import Sequence

from haizead.drivers.naming import VmId
from haizead.drivers.protocol import Vm
from haizead.model import hostset
from haizead.model.booking import Placement
from haizead.model.lease import Lease
from haizead.model.run import Run, Step

Names = Sequence[str]  # of hosts, by position


def roster(lease: Lease, names: Names) -> list[Vm]:
    """Worked out from the lease's record alone, so that it is the same after a restart. Empty before the first boot."""
    vms: list[Vm] = []
    for run in lease.runs:
        if run.resumes:
            for step in run.steps_of("migrate"):
                if step.ended is not None and not step.failed:
                    vms = _after(vms, moves(vms, step, names))
            if run.occupied is not None:
                vms = _settled_on(vms, _seats(run.booking.placement, names))
        elif run.occupied is not None:
            vms = [
                Vm(VmId(lease.id, number), *seat) for number, seat in enumerate(_seats(run.booking.placement, names), 1)
            ]
    return vms


def has_vms(lease: Lease) -> bool:
    """Whether the VMs of its roster exist, running or saved."""
    return bool(lease.saved or (lease.run and lease.run.occupied is not None))


def moves(vms: list[Vm], step: Step, names: Names) -> dict[Vm, str]:
    """Each VM that leaves, with the host that it goes to."""
    seated = _by_seat(vms)
    pairs = zip(_seats(step.source, names), _seats(step.placement, names), strict=True)
    return {seated[seat].pop(): host for seat, (_, host) in pairs}


def vms_of(vms: list[Vm], run: Run, step: Step, names: Names) -> list[Vm]:
    """Those whose turn it is in one step of a suspend or a resume."""
    earlier = run.steps[: run.steps.index(step)]
    done = Counter(seat for other in earlier if other.kind == step.kind for seat in _seats(other.placement, names))
    seated = _by_seat(vms)
    return [seated[seat][done[seat]] for seat in _seats(step.placement, names)]


def _seats(placement: Placement, names: Names) -> list[tuple[int, str]]:
    """A (group, host) for each VM."""
    seats = [
        (group, names[host])
        for group, hosts, vms, _ in placement
        for host in hostset.positions(hosts)
        for _ in range(vms)
    ]
    # By name, because a host's position changes with the configuration.
    return sorted(seats)


def _by_seat(vms: list[Vm]) -> dict[tuple[int, str], list[Vm]]:
    seated: dict[tuple[int, str], list[Vm]] = {}
    for vm in vms:
        seated.setdefault((vm.group, vm.host), []).append(vm)
    return seated


def _after(vms: list[Vm], hosts: dict[Vm, str]) -> list[Vm]:
    return [vm._replace(host=hosts.get(vm, vm.host)) for vm in vms]


def _settled_on(vms: list[Vm], seats: list[tuple[int, str]]) -> list[Vm]:
    """On shared storage VMs change hosts with no migration."""
    have = Counter((vm.group, vm.host) for vm in vms)
    want = Counter(seats)
    seated = _by_seat(vms)
    pairs = zip(sorted((have - want).elements()), sorted((want - have).elements()), strict=True)
    return _after(vms, {seated[seat].pop(): host for seat, (_, host) in pairs})
