"""What a placement takes of each host."""

from haizead.model import hostset
from haizead.model.booking import Placement, hosts_of, shifted
from haizead.model.hostset import HostSet
from haizead.model.resources import Vector
from haizead.model.site import Demand


def needs_of(demand: Demand, placement: Placement) -> dict[Vector, HostSet]:
    """The placement's hosts, by how much it takes of each."""
    needs: dict[Vector, HostSet] = {}
    seen = hostset.NO_HOSTS
    for group, hosts, vms, source in placement:
        need = vms * demand.shapes[group]
        if hosts & seen or demand.readings:
            needs = shifted(needs, hosts, need)
        else:
            needs[need] = needs.get(need, hostset.NO_HOSTS) | hosts
        seen |= hosts
        if demand.readings and demand.inputs[group] and (remote := hosts & ~demand.inputs[group]):
            here, at_source = demand.readings[group]
            needs = shifted(needs, remote, vms * here)
            needs = shifted(needs, source_of(demand.inputs[group], source), vms * hostset.size(remote) * at_source)
    return needs


def exclusive_hosts(demand: Demand, placement: Placement) -> HostSet:
    """Those that it takes whole, whatever its VMs need of them."""
    rules = demand.rules
    return (
        hosts_of(tuple(share for share in placement if rules[share.group].is_exclusive)) if rules else hostset.NO_HOSTS
    )


def source_of(inputs: HostSet, chosen: HostSet) -> HostSet:
    """VMs that lie where a broken migration left them have none chosen."""
    return chosen & inputs or hostset.lowest(inputs, 1)
