"""The Lease Workload Format of the original Haizea, in XML and in its older plain text."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.hosts import HostEntry, check_hosts
from haizead.formats.lines import at_line, opened
from haizead.formats.original.lease_xml import (
    amounts_of,
    child,
    in_cores,
    node_sets,
    read_lease,
    require_only,
    seconds_in,
)
from haizead.formats.original.xml_elements import xml_elements
from haizead.formats.text import NOT_UNICODE, UNDECODED, text_lines
from haizead.formats.validation import validate
from haizead.workloads.entries import arrival_of
from haizead.workloads.options import Options
from haizead.workloads.workload import Arrival, Workload

# A site has these unless it says otherwise.
IMPLIED_RESOURCES = ("disk", "net_in", "net_out")
IMPLIED_AMOUNT = 1_000_000
TEXT_FIELDS = ("arrival", "start", "duration", "runtime", "vms", "cpu", "memory", "disk", "image", "image size")


def read_lwf(path: Path, _: Options) -> Workload:
    with opened(path, "rb") as file:
        is_xml = file.read(4096).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<")
    return _read_xml(path) if is_xml else _read_text(path)


def read_site(path: Path) -> tuple[HostEntry, ...]:
    """From a file that is a `<site>` alone."""
    ((line, site),) = xml_elements(path, ["site"], ["site"])
    with at_line(path, line):
        return _site(site)


def numbered_hosts(counts: list[tuple[object, dict[str, object]]]) -> tuple[HostEntry, ...]:
    """Names hosts as the original does, from (count, resources) pairs in its units."""
    hosts, last = [], 0
    for count, amounts in counts:
        first, last = last + 1, last + validate(values.whole_number(1), count, "the number of hosts")
        hosts.append({"names": f"simul-[{first}-{last}]", "resources": in_cores(amounts)})
    checked: tuple[HostEntry, ...] = validate(check_hosts, hosts, "site")
    return checked


def with_implied_resources(hosts: tuple[HostEntry, ...], workload: Workload) -> tuple[HostEntry, ...]:
    """Only those that some lease asks for are added."""
    shapes = {group.resources for _, request in workload.arrivals for group in request.groups}
    implied = {name: IMPLIED_AMOUNT for shape in shapes for name, _ in shape if name in IMPLIED_RESOURCES}
    return tuple(entry._replace(resources=tuple(sorted((implied | dict(entry.resources)).items()))) for entry in hosts)


def _read_xml(path: Path) -> Workload:
    workload, made_firm = Workload(is_original=True), list[int]()
    for line, element in xml_elements(path, ["lease-workload"], ["site", "lease-request", "lease"]):
        with at_line(path, line):
            if element.tag == "site":
                workload.site = _site(element)
            elif element.tag == "lease":
                raise InputError("a <lease> belongs in a <lease-request>")
            else:
                workload.arrivals.append(_request(element, len(workload.arrivals) + 1))
                is_marked = child(element, "lease").get("preemptible", "").strip().lower() == "true"
                if is_marked and not workload.arrivals[-1][1].preemptible:
                    made_firm.append(line)
    if made_firm:
        others = f" and {len(made_firm) - 1:,} more" if len(made_firm) > 1 else ""
        firm = 'a lease with a start and no deadline is a promise, so preemptible="true" is ignored'
        workload.warnings.append(f"{path}, line {made_firm[0]}{others}: {firm}")
    return workload


def _site(site: Element) -> tuple[HostEntry, ...]:
    return numbered_hosts([(each.get("numnodes"), amounts_of(each)) for each in node_sets(site)])


def _request(request: Element, number: int) -> Arrival:
    require_only(request, ("lease", "realduration"))
    lease = child(request, "lease")
    fields = read_lease(lease, seconds_in) | {"arrival": seconds_in(request, "arrival")}
    fields["name"] = fields["name"] or str(number)
    if (real := request.find("realduration")) is not None and seconds_in(real) < fields["duration"]:
        fields["runtime"] = max(1, seconds_in(real))
    if lease.get("user", "-1") not in ("", "-1"):
        fields["project"] = lease.get("user")
    return arrival_of(fields)


def _read_text(path: Path) -> Workload:
    workload = Workload(needs_site=True)
    title_line = 0
    for number, line in text_lines(path):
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
    if UNDECODED in "".join(words):
        raise InputError(NOT_UNICODE)
    arrival, start, duration, runtime, vms, cpu, memory, _, image, size = words
    best_effort = values.is_number(start) and values.decimal(start) == -1
    return arrival_of(
        {
            "name": str(number),
            "arrival": arrival,
            "start": None if best_effort else start,
            "duration": duration,
            "runtime": None if values.is_number(runtime) and values.decimal(runtime) == -1 else runtime,
            "vms": vms,
            "resources": {"cpu": cpu, "memory": memory},
            "image": {"id": image.strip("'\""), "size": size},
        }
    )
