"""Turns the jobs of a batch system's log into best-effort leases."""

from functools import cache
from math import ceil
from pathlib import Path
from typing import NamedTuple

from haizead.formats.errors import InputError
from haizead.formats.values import LATEST_TIME, LONGEST_DURATION_S, LONGEST_TEXT
from haizead.model.request import Request
from haizead.model.resources import CORE, DEFAULT_VM, Group, resources_of
from haizead.workloads.options import Options
from haizead.workloads.workload import Workload

_DEFAULT_MEMORY = dict(DEFAULT_VM)["memory"]


class JobDetails(NamedTuple):
    """What is read only if an option asks for it. Empty or 0 is unknown."""

    memory_mib: float = 0  # of the whole job
    user: str = ""
    group: str = ""
    queue: str = ""


class JobConverter:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._cores = cores = options.processors_per_vm or 1
        self._shape = cache(lambda memory: resources_of({"cpu": cores * CORE, "memory": memory}))
        self._groups = cache(lambda vms, memory: (Group(vms, self._shape(memory)),))
        self._most_memory = _DEFAULT_MEMORY
        self._with_gpus = 0
        self.workload = Workload(needs_site=True, is_log=True)
        self.needs_memory = options.memory == "trace"
        self.needs_details = bool(options.users or options.projects or options.queues or self.needs_memory)

    def add(
        self, name: str, arrival: int, runtime: int, processors: int, limit: int, details: JobDetails | None
    ) -> None:
        """A number that is not known is 0 or less."""
        options, workload, duration = self._options, self.workload, limit if limit > 0 else runtime
        if not 0 <= arrival <= LATEST_TIME:
            raise ValueError(f"the submit time must be from 0 to {LATEST_TIME}, not {arrival}")
        if duration > LONGEST_DURATION_S:
            raise ValueError("the job asks for more than the limit of 100 years")
        if runtime <= 0 or processors <= 0:
            workload.skipped["no run time" if runtime <= 0 else "no processors"] += 1
            return
        vms, memory, project, user = -(-processors // self._cores), _DEFAULT_MEMORY, "default", ""
        if details:
            if options.queues and details.queue not in options.queues:
                workload.skipped["in another queue"] += 1
                return
            if options.memory == "trace" and details.memory_mib > 0:
                memory = ceil(details.memory_mib / vms)
                self._most_memory = max(self._most_memory, memory)
            if options.projects:
                project = (details.user if options.projects == "users" else details.group) or project
            if options.users:
                user = details.user
        groups = self._groups(vms, memory)
        request = Request("best-effort", groups, duration, name=name, runtime=runtime, project=project, user=user)
        workload.arrivals.append((arrival, request))

    def add_checked(
        self,
        name: str,
        arrival: int,
        runtime: int,
        processors: int,
        limit: int,
        details: JobDetails | None,
        has_gpus: bool = False,
    ) -> None:
        """As `add`, but raises InputError."""
        before = len(self.workload.arrivals)
        try:
            self.add(name[:LONGEST_TEXT], arrival, runtime, processors, limit, details)
        except ValueError as error:
            raise InputError(str(error)) from None
        if has_gpus and len(self.workload.arrivals) > before:
            self._with_gpus += 1

    def warnings_on_gpus(self, path: Path) -> list[str]:
        if not self._with_gpus:
            return []
        return [f"{path}: {self._with_gpus:,} of the jobs had GPUs, and their leases ask for none"]

    def finish(self, site_processors: int | None = None) -> Workload:
        self.workload.hosts = site_processors and -(-site_processors // self._cores)
        self.workload.host_size = self._shape(self._most_memory)
        return self.workload
