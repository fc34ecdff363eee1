"""Hosts as users see them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from haizead.model import hostset
from haizead.model.lease import Run
from haizead.model.resources import in_user_units
from haizead.model.site import Site


def host_views(site: Site, runs_on_hosts: Iterable[Run]) -> list[dict[str, Any]]:
    vms: Counter[int] = Counter()
    use: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for run in runs_on_hosts:
        for share in run.booking.placement:
            amounts = {name: share.vms * each for name, each in run.booking.demand.groups[share.group].resources}
            for host in hostset.positions(share.hosts):
                vms[host] += share.vms
                use[host].update(amounts)
    views = {
        host: {
            "name": site.names.names[host],
            "state": "up",
            "capacity": in_user_units(kind.resources),
            "use": in_user_units(tuple((name, use[host][name]) for name, _ in kind.resources)),
            "vms": vms[host],
        }
        for kind in site.classes
        for host in hostset.positions(kind.hosts)
    }
    return [views[host] for host in sorted(views)]
