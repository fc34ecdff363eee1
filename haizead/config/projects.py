"""The `projects` of the configuration."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any

from haizead.formats import values
from haizead.formats.resources import amount_of
from haizead.formats.validation import Check, mapping_of, named, quoted, record, suggestion
from haizead.model.booking import FOREVER
from haizead.model.projects import Budget, Project, Projects
from haizead.model.resources import CORE, resources_of

MAX_PROJECTS = 10_000
DEEPEST_TREE = 16

_OTHER_LIMITS = {  # than on what the leases hold, in the order of `Project`
    "longest_lease": values.duration(),
    "book_ahead": values.duration(least=0),
    "kept_disks": values.size(least=0),
    "own_images": values.size(least=0),
}


def _limit(name: str) -> Check:
    if name in _OTHER_LIMITS:
        return _OTHER_LIMITS[name]
    amount = amount_of(name, least=0)

    def check(value: object) -> float:
        if values.is_number(value) and not values.decimal(value):
            return 0
        return float(amount(value) / CORE) if name == "cpu" else int(amount(value))

    return check


def _bound(days_later: int) -> Check:
    """A date is that whole day, on the daemon's clock."""

    def check(value: object) -> str:
        with suppress(ValueError, OverflowError):
            day = date.fromisoformat(values.text(value).strip()) + timedelta(days_later)
            value = datetime.combine(day, time()).astimezone().isoformat()
        try:
            return values.iso_time(values.instant(value))
        except ValueError:
            raise ValueError(f"must be a date such as 2027-01-05, or a time with a zone, not {quoted(value)}") from None

    return check


_BUDGET = record({"cpu_hours": values.number(), "charges": values.number(), "from": _bound(0), "until": _bound(1)})


def _check_budget(value: object) -> Any:
    budget = _BUDGET(value)
    if not budget.keys() & {"cpu_hours", "charges"}:
        raise ValueError("needs cpu_hours or charges")
    if "until" in budget and budget["until"] <= budget.get("from", ""):
        raise ValueError("until must be after from")
    return budget


_FIELDS = {
    "weight": values.number(0.001, 10**9),
    "parent": values.word,
    "quota": mapping_of(_limit),
    "budget": _check_budget,
    "check_in": values.duration(),
}
_PROJECTS = named(record(_FIELDS, {"weight": 1, "quota": {}}), MAX_PROJECTS)


def check_projects(value: object) -> Any:
    projects = _PROJECTS(value)
    for name in projects:
        line = [name]
        while (parent := projects[line[-1]].get("parent")) is not None:
            if parent not in projects:
                raise ValueError(f"{line[-1]}'s parent {quoted(parent)} is not listed; {suggestion(parent, projects)}")
            if parent in line:
                raise ValueError(f"{parent} is its own ancestor")
            if len(line) == DEEPEST_TREE:
                raise ValueError(f"the tree above {name} is more than {DEEPEST_TREE} deep")
            line.append(parent)
    return projects


def projects_of(checked: Mapping[str, Any]) -> Projects:
    return Projects(_project(name, fields) for name, fields in checked.items())


def unknown_quotas(projects: Projects, resources: Mapping[str, int]) -> list[str]:
    """A misspelt quota would limit nothing."""
    known = [*resources, "vms", *_OTHER_LIMITS]
    return [
        f"projects.{project.name}.quota.{name}: no host has that resource; {suggestion(name, known)}"
        for project in projects.listed.values()
        for name, _ in project.quota
        if name not in known
    ]


def _project(name: str, fields: Mapping[str, Any]) -> Project:
    held = {key: round(limit * CORE) if key == "cpu" else limit for key, limit in fields["quota"].items()}
    others = {key: held.pop(key, None) for key in _OTHER_LIMITS}
    others |= {"budget": fields.get("budget") and _budget(fields["budget"]), "check_in": fields.get("check_in")}
    return Project(name, fields["weight"], fields.get("parent"), resources_of(held), **others)


def _budget(fields: Mapping[str, Any]) -> Budget:
    start = values.instant(fields["from"]) if "from" in fields else -FOREVER
    end = values.instant(fields["until"]) if "until" in fields else FOREVER
    return Budget(fields.get("cpu_hours"), fields.get("charges"), start, end)
