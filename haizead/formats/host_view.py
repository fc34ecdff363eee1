"""Hosts as users see them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from haizead.formats.values import iso_time
from haizead.model import hostset
from haizead.model.booking import FOREVER, Placement
from haizead.model.hostset import HostSet
from haizead.model.outage import Outage
from haizead.model.resources import Resources, in_user_units
from haizead.model.site import Demand, Site


def host_views(
    site: Site,
    wanted: HostSet,
    occupants: Iterable[tuple[Demand, Placement]],
    states: Mapping[str, HostSet],
    drains: Iterable[Outage],
) -> Iterator[dict[str, Any]]:
    notes: dict[int, dict[str, Any]] = {}
    for state, hosts in states.items():
        notes |= {host: {"state": state} for host in hostset.positions(hosts & wanted)}
    for hosts, start, end in drains:
        for host in hostset.positions(hosts & wanted):
            notes.setdefault(host, {})["drain"] = {
                "start": iso_time(start),
                "end": None if end == FOREVER else iso_time(end),
            }
    guests: dict[int, list[tuple[int, Resources]]] = {}
    for demand, placement in occupants:
        for group, hosts, vms in placement:
            for host in hostset.positions(hosts & wanted):
                guests.setdefault(host, []).append((vms, demand.groups[group].resources))
    spans = sorted((*span, kind.resources) for kind in site.classes for span in hostset.spans(kind.hosts & wanted))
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
            } | notes.get(host, {})
