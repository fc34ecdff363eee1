"""What drains and maintenance windows have in common in a call."""

from itertools import islice

from haizea.common.faults import Fault, FaultCode
from haizead.features.hosts import shapes
from haizead.formats.errors import InputError
from haizead.formats.rules import MOST_HOSTS_NAMED
from haizead.formats.validation import quoted, suggestion
from haizead.model.booking import FOREVER
from haizead.model.hostset import HostSet
from haizead.model.labels import HOST
from haizead.model.outage import Effect, Outage
from haizead.model.rules import Where
from haizead.model.site import Site


def hosts_named(site: Site, names: str) -> HostSet:
    if unknown := site.labels.unknown_value(HOST, [names]):
        raise Fault(FaultCode.UNKNOWN_ID, f"there is no host {quoted(unknown)}")
    return site.labels.hosts_with(HOST, [names])


def hosts_where(site: Site, where: Where) -> HostSet:
    hosts, known = site.hosts, site.labels.by_label
    for label, choices in where:
        if label == HOST:
            hosts &= hosts_named(site, choices[0])
            continue
        if label not in known:
            raise InputError(f"where: no host has a label {quoted(label)}; {suggestion(label, [*known, HOST])}")
        if unknown := site.labels.unknown_value(label, choices):
            advice = suggestion(unknown, [*islice(known[label], MOST_HOSTS_NAMED)])
            raise InputError(f"where.{label}: no host has the value {quoted(unknown)}; {advice[:300]}")
        hosts &= site.labels.hosts_with(label, choices)
    return hosts


def outage_of(hosts: HostSet, fields: shapes.OutageFields, now: int) -> Outage:
    start = max(now, fields.start) if isinstance(fields.start, int) else now
    end = FOREVER if fields.end is None else fields.end
    if end == "now" or end <= start:
        raise InputError("end: must be after the start, and in the future")
    return Outage(hosts, start, end)


def effect_views(effects: dict[int, Effect]) -> list[shapes.Effect]:
    return [shapes.Effect(key, effect) for key, effect in sorted(effects.items())]
