"""Writes leases and workloads in the original's XML."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TextIO
from xml.etree.ElementTree import Element, SubElement, tostring

from haizea.common.original import format_span
from haizea.common.wire import UNWRITABLE
from haizead.model.resources import DEFAULT_VM, in_user_units

_NAMES = {"cpu": "CPU", "memory": "Memory", "disk": "Disk", "net_in": "Net-in", "net_out": "Net-out"}


def lease_element(fields: Mapping[str, Any], attributes: dict[str, str], spell_time: Callable[[Any], str]) -> Element:
    """From the fields of a request, but for its deadline and bid."""
    lease = Element("lease", attributes)
    groups = fields.get("groups", [fields])
    lease.append(_nodes((group["vms"], group.get("resources") or in_user_units(DEFAULT_VM)) for group in groups))
    start = SubElement(lease, "start")
    if fields.get("start") == "now":
        SubElement(start, "now")
    elif fields.get("start") is not None:
        SubElement(start, "exact", time=spell_time(fields["start"]))
    SubElement(lease, "duration", time=format_span(fields["duration"]))
    software = SubElement(lease, "software")
    if image := fields.get("image"):
        SubElement(software, "disk-image", id=image["id"], size=str(image["size"]))
    else:
        SubElement(software, "none")
    return lease


def as_text(element: Element) -> str:
    return UNWRITABLE.sub("\ufffd", tostring(element, encoding="unicode"))


def write_lwf(file: TextIO, entries: Iterable[dict[str, Any]], hosts: list[tuple[int, dict[str, float]]]) -> None:
    """`hosts` are counts of hosts, each with their size."""
    file.write('<?xml version="1.0"?>\n<lease-workload name="workload">\n')
    if hosts:
        site = Element("site")
        names = dict.fromkeys(_NAMES.get(name, name) for _, amounts in hosts for name in amounts)
        SubElement(site, "resource-types", names=" ".join(names))
        site.append(_nodes(hosts))
        file.write(f"{as_text(site)}\n")
    file.write("<lease-requests>\n")
    file.writelines(f"{as_text(_request(entry))}\n" for entry in entries)
    file.write("</lease-requests>\n</lease-workload>\n")


def _request(entry: dict[str, Any]) -> Element:
    request = Element("lease-request", arrival=format_span(entry["arrival"]))
    if "runtime" in entry:
        SubElement(request, "realduration", time=format_span(entry["runtime"]))
    is_preemptible = entry.get("preemptible", "start" not in entry or "deadline" in entry)
    attributes = {"id": entry.get("name"), "preemptible": str(is_preemptible).lower(), "user": entry.get("project")}
    lease = lease_element(entry, {name: value for name, value in attributes.items() if value}, format_span)
    if "deadline" in entry:
        SubElement(lease, "deadline", time=format_span(entry["deadline"]))
    if "bid" in entry:
        rate = entry["bid"] * 3600 / entry["duration"] / sum(group["vms"] for group in entry.get("groups", [entry]))
        SubElement(SubElement(lease, "extra"), "attr", name="simul_userrate", value=f"{rate:.12g}")
    request.append(lease)
    return request


def _nodes(sets: Iterable[tuple[int, Mapping[str, float]]]) -> Element:
    nodes = Element("nodes")
    for count, amounts in sets:
        node_set = SubElement(nodes, "node-set", numnodes=str(count))
        for name, amount in amounts.items():
            spelled = str(round(amount * 100) if name == "cpu" else amount)
            SubElement(node_set, "res", amount=spelled, type=_NAMES.get(name, name))
    return nodes
