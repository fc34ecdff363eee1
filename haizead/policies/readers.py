"""Places VMs that read from other hosts, where each takes bandwidth on two hosts at once."""

from collections.abc import Callable

from haizead.model import hostset
from haizead.model.booking import Placement, Share
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.site import Demand, Site
from haizead.slots.load import Load, Offer

Order = Callable[[Load, list[Offer]], list[Offer]]


def place_readers(site: Site, demand: Demand, load: Load, groups: list[int], order: Order) -> Placement:
    """Takes hosts in the order given or, if that fails, those that hold the input first, where a VM needs least."""
    for local_first in (False, True):
        filling, placement = Load(load.full, load.shared), list[Share]()
        for group in groups:
            offers = order(filling, filling.offers(site, demand.shapes[group]))
            hosts = [hostset.span(host, host + 1) for offer in offers for host in hostset.positions(offer.hosts)]
            if local_first:
                hosts.sort(key=lambda host: not host & demand.inputs)
            if not (shares := _fill(site, demand, filling, group, hosts)):
                break
            placement += shares
        else:
            return tuple(placement)
    return ()


def _fill(site: Site, demand: Demand, load: Load, group: int, hosts: list[HostSet]) -> list[Share]:
    shape, (here, at_source), left = demand.shapes[group], demand.readings[group], demand.groups[group].vms
    sources = [hostset.span(host, host + 1) for host in hostset.positions(demand.inputs)]
    shares = []
    for host in hosts:
        is_remote = bool(at_source) and not host & demand.inputs
        vms = min(left, load.room_on(site, host, shape + here * is_remote)) if sources or not is_remote else 0
        while vms:
            served, source = vms, NO_HOSTS
            if is_remote:
                served, source = max((load.room_on(site, each, at_source), each) for each in sources)
                if not served:
                    sources = []
                    break
            shares.append(share := Share(group, host, min(vms, served), source))
            load.add(demand, (share,))
            vms, left = vms - share.vms, left - share.vms
        if not left:
            return shares
    return []
