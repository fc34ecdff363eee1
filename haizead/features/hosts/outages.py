"""What drains and maintenance windows have in common in a call."""

from itertools import islice

from haizea.common.faults import Fault, FaultCode
from haizead.contract.lease_view import View
from haizead.contract.request import now_or
from haizead.contract.shared_fields import moment
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.rules import MOST_HOSTS_NAMED
from haizead.formats.validation import quoted, suggestion, taking
from haizead.model.booking import FOREVER
from haizead.model.hostset import HostSet
from haizead.model.labels import HOST
from haizead.model.outage import Effect, Outage
from haizead.model.rules import Where
from haizead.model.site import Site
from haizead.runtime.method import Fields

MOST_HOSTS = 10_000  # in one host list; a label names any number
PERIOD = {"start": now_or(moment), "end": now_or(moment), "dry_run": values.boolean}


@taking("string", "array", items={"type": ["string"]}, description="A host list such as node[1-4], or names")
def host_list(value: object) -> str:
    return values.host_list(values.word(value) if isinstance(value, int) else value, MOST_HOSTS)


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


def outage_of(hosts: HostSet, fields: Fields, now: int) -> Outage:
    start = max(now, fields["start"]) if isinstance(fields.get("start"), int) else now
    if (end := fields.get("end", FOREVER)) == "now" or end <= start:
        raise InputError("end: must be after the start, and in the future")
    return Outage(hosts, start, end)


def effect_views(effects: dict[int, Effect]) -> list[View]:
    return [{"id": key, "effect": effect} for key, effect in sorted(effects.items())]
