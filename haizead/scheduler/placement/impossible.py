"""Why not even the empty site could hold a lease."""

from collections.abc import Collection
from functools import lru_cache
from itertools import islice, product

from haizea.common.spelling import nearest
from haizead.model import hostset
from haizead.model.labels import HOST
from haizead.model.rules import Tie
from haizead.model.site import Demand, Site
from haizead.scheduler.packing.choosing import choose_hosts
from haizead.scheduler.placement.host_counts import hosts_by_cause
from haizead.slots.load import Load

MOST_COMPARED, MOST_LISTED = 1000, 6


@lru_cache(maxsize=256)
def why_impossible(site: Site, demand: Demand) -> str:
    """For a request, in which a value that no host has is a slip even if the others would do."""
    return demand.impossible or _why_unknown(site, demand) or why_it_cannot_fit(site, demand)


@lru_cache(maxsize=256)
def why_it_cannot_fit(site: Site, demand: Demand) -> str:
    is_plain = len(demand.groups) == 1 and not demand.readings and not demand.rules
    if demand.impossible or is_plain or choose_hosts(demand, Load(site)):
        return demand.impossible
    if reason := demand.rules and (
        _why_unknown(site, demand) or _why_contradictory(demand) or _why_too_few(site, demand)
    ):
        return reason
    if demand.readings:
        return "No way was found to give these VMs the bandwidth to read their input, even when the site is empty."
    under_rules = " under their rules" if demand.rules else ""
    return f"No way was found to fit these groups of VMs on the site together{under_rules}, even when it is empty."


def _why_unknown(site: Site, demand: Demand) -> str:
    known = site.labels.by_label
    conditions = (each for rules in demand.rules for each in (*rules.where, *((tie.label, ()) for tie in rules.ties)))
    for label, values in dict.fromkeys(conditions):
        if label != HOST and label not in known:
            return f"No host has a label {label}; {_nearest(label, [*known, HOST])}"
        if value := site.labels.unknown_value(label, values):
            names = (site.names.names[host] for host in hostset.positions(site.hosts))
            others = [*islice(known.get(label) or names, MOST_COMPARED)]
            return f"No host is {label}: {value}; {_nearest(value, others)}"
    return ""


def _nearest(word: str, known: Collection[str]) -> str:
    if meant := nearest(word, known):
        return f"did you mean {meant}?"
    listed = ", ".join(islice(known, MOST_LISTED))
    return f"the site has {listed} and more." if len(known) > MOST_LISTED else f"the site has {listed}."


def _why_contradictory(demand: Demand) -> str:
    for rules in demand.rules:
        for spread, together in product(rules.ties, repeat=2):
            is_opposite = spread.spreads and not together.spreads and together.label in (spread.label, HOST)
            if is_opposite and sum(demand.groups[group].vms for group in {*spread.groups} & {*together.groups}) > 1:
                return f"Its rules {spread} and {together} contradict each other."
    return ""


def _why_too_few(site: Site, demand: Demand) -> str:
    empty = Load(site)
    for group, ((vms, _), rules) in enumerate(zip(demand.groups, demand.rules, strict=True)):
        if (most := empty.room_for(demand, group)) < vms:
            whose = f" of group {group + 1}" if len(demand.groups) > 1 else ""
            ties = f" with {' and '.join(map(str, rules.ties))}" if rules.ties else ""
            holds = f"at most {most} of the {vms} VMs" if most else "no VM"
            return f"Even the empty site holds {holds}{whose}{ties}.{hosts_by_cause(site, demand, group, empty)}"
    for tie in dict.fromkeys(tie for rules in demand.rules for tie in rules.ties if tie.spreads):
        if (values := _values_open_to(site, demand, tie)) < demand.vms and len(tie.groups) > 1:
            return f"With {tie} its {demand.vms} VMs need as many values of {tie.label}, and their hosts have {values}."
    return ""


def _values_open_to(site: Site, demand: Demand, tie: Tie) -> int:
    numbers = site.labels.value_numbers(tie.label)
    return len({numbers[host] for host in hostset.positions(demand.usable)})
