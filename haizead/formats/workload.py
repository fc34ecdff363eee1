"""What every workload reader produces."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TypeAlias

from haizead.model.request import Request

Arrival: TypeAlias = tuple[int, Request]


@dataclass
class Workload:
    arrivals: list[Arrival] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    hosts: int | None = None  # the size of site that the file names
    needs_site: bool = False  # its sizes only make sense on the site that it was recorded on
