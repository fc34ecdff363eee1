"""Batsim's JSON workloads, whose profiles are delays or sequences of them."""

from math import ceil
from pathlib import Path
from typing import Any

from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.lines import at_line
from haizead.formats.validation import Check, quoted, validate
from haizead.workloads.jobs import JobConverter, JobDetails
from haizead.workloads.json_document import JsonDocument
from haizead.workloads.options import Options
from haizead.workloads.workload import Workload

DEEPEST_SEQUENCE = 50

# Batsim 5 gave the types longer names.
_DELAYS = "delay", "delayprofile"
_SEQUENCES = "composed", "sequentialcompositionprofile"
_seconds = values.number(0, values.LATEST_TIME)


def read_batsim(path: Path, options: Options) -> Workload:
    """Its times have fractions, and ours do not: an arrival is rounded down, and a length up."""
    document, parts = JsonDocument(path), dict[str, Any]()
    document.require_decoded()
    for key in document.keys():  # noqa: SIM118 (it is no dict)
        parts[key] = list(document.items()) if key == "jobs" else document.value()
    document.require_end()
    if "jobs" not in parts or not isinstance(parts.get("profiles"), dict):
        raise InputError(f"{path}: a workload of Batsim's has jobs and profiles")
    jobs, profiles = JobConverter(options), _Profiles(parts["profiles"])
    for line, job in parts["jobs"]:
        with at_line(path, line):
            runtime = ceil(profiles.seconds_of(_field(job, "profile", str)))
            limit = ceil(_field(job, "walltime", values.number(-1, values.LATEST_TIME))) if "walltime" in job else 0
            arrival, size = int(_field(job, "subtime", _seconds)), _field(job, "res", values.whole_number())
            details = JobDetails(0, *(str(job.get(name) or "") for name in ("user", "group", "queue")))
            jobs.add_checked(_field(job, "id", str), arrival, runtime, size, limit, details)
    return jobs.finish(parts.get("nb_res") and validate(values.whole_number(1), parts["nb_res"], f"{path}: nb_res"))


class _Profiles:
    def __init__(self, by_name: dict[str, Any]) -> None:
        self._by_name, self._seconds = by_name, dict[str, float]()

    def seconds_of(self, name: str, depth: int = 0) -> float:
        if name not in self._seconds:
            if name not in self._by_name:
                raise InputError(f"there is no profile {quoted(name)}")
            if depth > DEEPEST_SEQUENCE:
                raise InputError(
                    f"the profile {quoted(name)} is part of itself, or nested over {DEEPEST_SEQUENCE} deep"
                )
            self._seconds[name] = min(2 * values.LATEST_TIME, round(self._length(name, self._by_name[name], depth), 6))
        return self._seconds[name]

    def _length(self, name: str, profile: Any, depth: int) -> float:
        where = f"the profile {quoted(name)}: "
        if (kind := _field(profile, "type", str, where)).lower() in _DELAYS:
            return float(_field(profile, "delay", _seconds, where))
        if kind.lower() not in _SEQUENCES or not isinstance(profile.get("seq"), list):
            raise InputError(
                f"{where}only delays and sequences of them have a run time without a platform, not {quoted(kind)}"
            )
        key = next(filter(profile.__contains__, ("repeat", "nb")), None)  # the older name is nb
        times: int = _field(profile, key, values.whole_number(), where) if key else 1
        return times * sum(self.seconds_of(str(part), depth + 1) for part in profile["seq"])


def _field(holder: Any, name: str, check: Check, where: str = "") -> Any:
    if not isinstance(holder, dict) or holder.get(name) is None:
        raise InputError(f"{where}{name}: is required")
    return validate(check, holder[name], where + name)
