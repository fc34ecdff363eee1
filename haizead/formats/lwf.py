"""The Lease Workload Format of the original Haizea, in XML and in its older plain text."""

import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from haizead.formats import values
from haizead.formats.config_schema import check_hosts
from haizead.formats.errors import InputError
from haizead.formats.lines import at_line, numbered_lines, opened
from haizead.formats.validation import quoted, suggestion, validate
from haizead.formats.workload import Arrival, Workload, arrival_of
from haizead.formats.xml_elements import xml_elements

# A site has these unless it says otherwise.
IMPLIED_RESOURCES = ("disk", "net_in", "net_out")
IMPLIED_AMOUNT = 1_000_000
_LEASE_PARTS = ("nodes", "start", "duration", "deadline", "software", "extra")
TEXT_FIELDS = ("arrival", "start", "duration", "runtime", "vms", "cpu", "memory", "disk", "image", "image size")


def read_lwf(path: Path) -> Workload:
    with opened(path, "rb") as file:
        is_xml = file.read(4096).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<")
    return _read_xml(path) if is_xml else _read_text(path)


def read_site(path: Path) -> list[dict[str, Any]]:
    """From a file that is a `<site>` alone."""
    ((line, site),) = xml_elements(path, ["site"], ["site"])
    with at_line(path, line):
        return _site(site)


def numbered_hosts(node_sets: list[tuple[object, dict[str, object]]]) -> list[dict[str, Any]]:
    """Names hosts as the original does, from (count, resources) pairs in its units."""
    hosts, last = [], 0
    for count, amounts in node_sets:
        first, last = last + 1, last + validate(values.whole_number(1), count, "the number of hosts")
        hosts.append({"names": f"simul-[{first}-{last}]", "resources": _in_cores(amounts)})
    checked: list[dict[str, Any]] = validate(check_hosts, hosts, "site")
    return checked


def with_implied_resources(hosts: list[dict[str, Any]], workload: Workload) -> list[dict[str, Any]]:
    """Only those that some lease asks for are added."""
    shapes = {group.resources for _, request in workload.arrivals for group in request.groups}
    implied = {name: IMPLIED_AMOUNT for shape in shapes for name, _ in shape if name in IMPLIED_RESOURCES}
    return [group | {"resources": tuple(sorted((implied | dict(group["resources"])).items()))} for group in hosts]


def _read_xml(path: Path) -> Workload:
    workload = Workload()
    for line, element in xml_elements(path, ["lease-workload"], ["site", "lease-request", "lease"]):
        with at_line(path, line):
            if element.tag == "site":
                workload.site = _site(element)
            elif element.tag == "lease":
                raise InputError("a <lease> belongs in a <lease-request>")
            else:
                workload.arrivals.append(_request(element, len(workload.arrivals) + 1))
    return workload


def _site(site: Element) -> list[dict[str, Any]]:
    return numbered_hosts([(each.get("numnodes"), _amounts(each)) for each in _node_sets(site)])


def _request(request: Element, number: int) -> Arrival:
    lease = _child(request, "lease")
    for parent, known in ((request, ("lease", "realduration")), (lease, _LEASE_PARTS)):
        if unknown := [child.tag for child in parent if child.tag not in known]:
            raise InputError(f"<{parent.tag}> takes no <{unknown[0][:40]}>; {suggestion(unknown[0], known)}")
    groups = [
        {"vms": _attribute(each, "numnodes"), "resources": _in_cores(_amounts(each))} for each in _node_sets(lease)
    ]
    fields: dict[str, Any] = {"groups": groups} if len(groups) > 1 else groups[0]
    fields["name"] = lease.get("id") or str(number)
    fields["arrival"] = _seconds(request, "arrival")
    fields["duration"] = _seconds(_child(lease, "duration"))
    if (real := request.find("realduration")) is not None and _seconds(real) < fields["duration"]:
        fields["runtime"] = max(1, _seconds(real))
    start = _child(lease, "start")
    if (exact := start.find("exact")) is not None:
        fields["start"] = _seconds(exact)
    elif start.find("now") is not None:
        fields["start"] = "now"
    elif len(start) or start.attrib:
        raise InputError("<start> must be empty, or hold <now/> or <exact time=.../>")
    else:
        fields["preemptible"] = lease.get("preemptible")
    if (deadline := lease.find("deadline")) is not None:
        fields["deadline"], fields["preemptible"] = _seconds(deadline), lease.get("preemptible")
    if (rate := lease.find("extra/attr[@name='simul_userrate']")) is not None:
        vms = sum(validate(values.whole_number(1), group["vms"], "numnodes") for group in groups)
        fields["bid"] = round(
            validate(values.number(), rate.get("value"), "simul_userrate") * vms * fields["duration"] / 3600, 6
        )
    if lease.get("user", "-1") not in ("", "-1"):
        fields["project"] = lease.get("user")
    if (image := lease.find("software/disk-image")) is not None:
        fields["image"] = {"id": image.get("id"), "size": image.get("size")}
    return arrival_of(fields)


def _node_sets(parent: Element) -> list[Element]:
    if node_sets := _child(parent, "nodes").findall("node-set"):
        return node_sets
    raise InputError("<nodes> needs a <node-set>")


def _amounts(node_set: Element) -> dict[str, object]:
    """The instances of a resource, such as a host's cores, are added up."""
    amounts: dict[str, object] = {}
    for resource in node_set.findall("res"):
        name, parts = _attribute(resource, "type"), resource.findall("instance") or [resource]
        if total := sum(validate(values.whole_number(), _attribute(part, "amount"), name) for part in parts):
            amounts[name] = total
    return amounts


def _in_cores(amounts: dict[str, object]) -> dict[str, object]:
    return {
        name: str(validate(values.decimal, amount, name) / 100) if name.lower() == "cpu" else amount
        for name, amount in amounts.items()
    }


def _child(parent: Element, tag: str) -> Element:
    if (child := parent.find(tag)) is None:
        raise InputError(f"<{parent.tag}> needs a <{tag}>")
    return child


def _attribute(element: Element, name: str) -> str:
    if not (value := element.get(name)):
        raise InputError(f"<{element.tag}> needs the attribute {name}")
    return value


def _seconds(element: Element, name: str = "time") -> int:
    text = _attribute(element, name)
    match = re.fullmatch(r"\+?(?:([0-9]{1,9}):)?([0-9]{1,9}):([0-5]?[0-9]):([0-5]?[0-9](?:\.[0-9]{0,9})?)", text)
    if not match:
        raise InputError(f"<{element.tag}>: {name} must be [D:]HH:MM:SS, not {quoted(text)}")
    days, hours, minutes = (int(part or 0) for part in match.groups()[:3])
    return ((days * 24 + hours) * 60 + minutes) * 60 + round(float(match[4]))


def _read_text(path: Path) -> Workload:
    workload = Workload(needs_site=True)
    title_line = 0
    for number, line in numbered_lines(path):
        words = line.partition("#")[0].split()
        if words and not workload.arrivals and not re.match(r"[-+]?[0-9.]+(?:[,;]|$)", words[0]):
            title_line = title_line or number
        elif words:
            with at_line(path, number):
                workload.arrivals.append(_text_request(words, len(workload.arrivals) + 1))
    if title_line and not workload.arrivals:
        raise InputError(f"{path}, line {title_line}: not LWF, which is XML or has {len(TEXT_FIELDS)} fields a line")
    return workload


def _text_request(words: list[str], number: int) -> Arrival:
    if len(words) != len(TEXT_FIELDS):
        raise InputError(f"a lease has {len(TEXT_FIELDS)} fields ({', '.join(TEXT_FIELDS)}) and this has {len(words)}")
    arrival, start, duration, runtime, vms, cpu, memory, _, image, size = words
    best_effort = values.is_number(start) and values.decimal(start) == -1
    return arrival_of(
        {
            "name": str(number),
            "arrival": arrival,
            "start": None if best_effort else start,
            "duration": duration,
            "runtime": runtime,
            "vms": vms,
            "resources": {"cpu": cpu, "memory": memory},
            "image": {"id": image.strip("'\""), "size": size},
        }
    )
