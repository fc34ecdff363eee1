"""Files that change a workload's leases: 1.1's annotations, and 1.0's list of images."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from haizead.formats.errors import InputError
from haizead.formats.lines import at_line, numbered_lines
from haizead.formats.original.lease_xml import read_terms, seconds_in
from haizead.formats.original.xml_elements import xml_elements
from haizead.formats.validation import quoted, validate
from haizead.formats.values import image_size
from haizead.model.request import Image
from haizead.workloads.entries import arrival_of, entry_of
from haizead.workloads.options import Options
from haizead.workloads.workload import Arrival, Workload


def annotate(workload: Workload, options: Options) -> None:
    if options.images:
        images = _images(options.images)
        _require_enough(options.images, len(images), workload)
        pairs = zip(workload.arrivals, images, strict=False)
        workload.arrivals = [(time, request.with_image(image)) for (time, request), image in pairs]
    if path := options.annotations:
        notes = list(xml_elements(path, ["lease-annotations"], ["lease-annotation"]))
        by_id = {note.get("id"): (line, note) for line, note in notes}
        if None in by_id and len(by_id) > 1:
            raise InputError(f"{path}, line {by_id[None][0]}: either every annotation has an id, or none has")
        if None in by_id:
            _require_enough(path, len(notes), workload)
        for place, arrival in enumerate(workload.arrivals):
            if found := notes[place] if None in by_id else by_id.get(arrival[1].name):
                with at_line(path, found[0]):
                    workload.arrivals[place] = _annotated(arrival, found[1])


def _annotated(arrival: Arrival, note: Element) -> Arrival:
    time, request = arrival
    vm_seconds = sum(group.vms for group in request.groups) * request.duration
    terms = read_terms(note, lambda element: time + seconds_in(element), vm_seconds)
    fields: dict[str, Any] = entry_of((time, request.with_image(None)) if "image" in terms else arrival) | terms
    if fields.get("start") is not None and "deadline" not in fields:
        fields.pop("preemptible", None)
    return arrival_of(fields)


def _images(path: Path) -> list[Image]:
    """A line with a name and a size for each image, and then one with a name for each lease."""
    known: dict[str, Image] = {}
    images = []
    for number, line in numbered_lines(path):
        name, *size = line.partition("#")[0].split() or [""]
        with at_line(path, number):
            if size:
                known[name] = Image(name, validate(image_size, " ".join(size), "the size"))
            elif name and name not in known:
                raise InputError(f"no line above gives the size of {quoted(name)}")
            elif name:
                images.append(known[name])
    return images


def _require_enough(path: Path, count: int, workload: Workload) -> None:
    if count < len(workload.arrivals):
        raise InputError(f"{path}: has entries for {count:,} leases, and the workload has {len(workload.arrivals):,}")
