"""Hosts as users see them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from haizead.model import hostset
from haizead.model.booking import Placement
from haizead.model.resources import Resources, in_user_units
from haizead.model.site import Demand, Site


def host_views(site: Site, occupants: Iterable[tuple[Demand, Placement]]) -> Iterator[dict[str, Any]]:
    guests: dict[int, list[tuple[int, Resources]]] = {}
    for demand, placement in occupants:
        for group, hosts, vms in placement:
            for host in hostset.positions(hosts):
                guests.setdefault(host, []).append((vms, demand.groups[group].resources))
    spans = sorted((*span, kind.resources) for kind in site.classes for span in hostset.spans(kind.hosts))
    for first, stop, capacity in spans:
        for host in range(first, stop):
            use: Counter[str] = Counter()
            for vms, resources in guests.get(host, ()):
                use.update({name: vms * amount for name, amount in resources})
            yield {
                "name": site.names.names[host],
                "state": "up",
                "capacity": in_user_units(capacity),
                "use": in_user_units(tuple((name, use[name]) for name, _ in capacity)),
                "vms": sum(vms for vms, _ in guests.get(host, ())),
            }
