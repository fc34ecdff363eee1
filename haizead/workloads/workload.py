"""What every workload reader produces."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from haizead.formats.hosts import HostEntry
from haizead.model.request import Request
from haizead.model.resources import DEFAULT_VM, Resources, resources_of

Arrival: TypeAlias = tuple[int, Request]


@dataclass
class Workload:
    arrivals: list[Arrival] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    hosts: int | None = None  # the size of site that the file names
    site: tuple[HostEntry, ...] = ()  # or the site itself
    needs_site: bool = False  # its sizes only make sense on the site that it was recorded on
    is_log: bool = False  # of a batch system's jobs
    is_original: bool = False  # in LWF
    has_dates: bool = False  # its times are seconds since 1970
    host_size: Resources = DEFAULT_VM  # holds any one VM of a job
    warnings: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list, compare=False)  # a sentence for each table, on those taken
    paths: list[Path] = field(default_factory=list, compare=False)  # that it was read from

    def add(self, other: "Workload") -> None:
        self.arrivals += other.arrivals
        self.skipped += other.skipped
        self.warnings += other.warnings
        self.columns += other.columns
        self.paths += other.paths
        if not self.hosts and not self.site:
            self.hosts, self.site = other.hosts, other.site
        self.needs_site |= other.needs_site and bool(other.arrivals)
        self.is_original |= other.is_original
        self.host_size = resources_of(Counter(dict(self.host_size)) | Counter(dict(other.host_size)))


def moved(arrival: Arrival, time: int) -> Arrival:
    """Its start and deadline move with it."""
    by, request = time - arrival[0], arrival[1]
    if request.start is not None:
        request = request._replace(start=request.start + by)
    return time, request if request.deadline is None else request._replace(deadline=request.deadline + by)
