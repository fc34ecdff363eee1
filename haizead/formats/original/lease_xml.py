"""Reads the `<lease>` element, which workloads, annotations and XML-RPC calls have in common."""

import re
from collections.abc import Callable, Collection
from typing import Any
from xml.etree.ElementTree import Element

from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.validation import quoted, suggestion, validate

_LEASE_PARTS = ("nodes", "start", "duration", "deadline", "software", "extra")

ReadTime = Callable[[Element], object]


def read_lease(lease: Element, time: ReadTime) -> dict[str, Any]:
    """As the fields of a request."""
    require_only(lease, _LEASE_PARTS)
    groups = [
        {"vms": attribute(each, "numnodes"), "resources": in_cores(amounts_of(each))} for each in node_sets(lease)
    ]
    vms = sum(validate(values.whole_number(1), group["vms"], "vms") for group in groups)
    fields: dict[str, Any] = {"groups": groups} if len(groups) > 1 else groups[0]
    fields |= {"name": lease.get("id"), "duration": seconds_in(child(lease, "duration"))}
    child(lease, "start")
    fields |= read_terms(lease, time, vms * fields["duration"])
    if fields["start"] is None or "deadline" in fields:
        fields["preemptible"] = lease.get("preemptible")
    return fields


def read_terms(parent: Element, time: ReadTime, vm_seconds: int) -> dict[str, Any]:
    """The parts that an annotation may replace."""
    fields: dict[str, Any] = {}
    if (start := parent.find("start")) is not None:
        if (exact := start.find("exact")) is not None:
            fields["start"] = time(exact)
        elif start.find("now") is not None or not (len(start) or start.attrib):
            fields["start"] = "now" if len(start) else None
        else:
            raise InputError("<start> must be empty, or hold <now/> or <exact time=.../>")
    if (deadline := parent.find("deadline")) is not None:
        fields["deadline"] = time(deadline)
    if (rate := parent.find("extra/attr[@name='simul_userrate']")) is not None:
        fields["bid"] = round(validate(values.number(), rate.get("value"), "simul_userrate") * vm_seconds / 3600, 6)
    if (software := parent.find("software")) is not None:
        require_only(software, ("disk-image", "none"))
        image = software.find("disk-image")
        fields["image"] = None if image is None else {"id": image.get("id"), "size": image.get("size")}
    return fields


def require_only(parent: Element, known: Collection[str]) -> None:
    if unknown := [each.tag for each in parent if each.tag not in known]:
        raise InputError(f"<{parent.tag}> takes no <{unknown[0][:40]}>; {suggestion(unknown[0], known)}")


def node_sets(parent: Element) -> list[Element]:
    if found := child(parent, "nodes").findall("node-set"):
        return found
    raise InputError("<nodes> needs a <node-set>")


def amounts_of(node_set: Element) -> dict[str, object]:
    """The instances of a resource, such as a host's cores, are added up."""
    amounts: dict[str, object] = {}
    for resource in node_set.findall("res"):
        name, parts = attribute(resource, "type"), resource.findall("instance") or [resource]
        if total := sum(validate(values.whole_number(), attribute(part, "amount"), name) for part in parts):
            amounts[name] = total
    return amounts


def in_cores(amounts: dict[str, object]) -> dict[str, object]:
    return {
        name: str(validate(values.decimal, amount, name) / 100) if name.lower() == "cpu" else amount
        for name, amount in amounts.items()
    }


def child(parent: Element, tag: str) -> Element:
    if (found := parent.find(tag)) is None:
        raise InputError(f"<{parent.tag}> needs a <{tag}>")
    return found


def attribute(element: Element, name: str) -> str:
    if not (value := element.get(name)):
        raise InputError(f"<{element.tag}> needs the attribute {name}")
    return value


def seconds_in(element: Element, name: str = "time") -> int:
    text = attribute(element, name)
    match = re.fullmatch(r"\+?(?:([0-9]{1,9}):)?([0-9]{1,9}):([0-5]?[0-9]):([0-5]?[0-9](?:\.[0-9]{0,9})?)", text)
    if not match:
        raise InputError(f"<{element.tag}>: {name} must be [D:]HH:MM:SS, not {quoted(text)}")
    days, hours, minutes = (int(part or 0) for part in match.groups()[:3])
    return ((days * 24 + hours) * 60 + minutes) * 60 + round(float(match[4]))
