"""The `projects` of the configuration."""

from collections.abc import Mapping
from typing import Any

from haizead.formats import values
from haizead.formats.resources import amount_of
from haizead.formats.validation import Check, mapping_of, named, quoted, record, suggestion
from haizead.model.projects import Project, Projects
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


_FIELDS = {"weight": values.number(0.001, 10**9), "parent": values.word, "quota": mapping_of(_limit)}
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
    return Projects(_project(name, **fields) for name, fields in checked.items())


def unknown_quotas(projects: Projects, resources: Mapping[str, int]) -> list[str]:
    """A misspelt quota would limit nothing."""
    known = [*resources, "vms", *_OTHER_LIMITS]
    return [
        f"projects.{project.name}.quota.{name}: no host has that resource; {suggestion(name, known)}"
        for project in projects.listed.values()
        for name, _ in project.quota
        if name not in known
    ]


def _project(name: str, weight: float, quota: dict[str, Any], parent: str | None = None) -> Project:
    held = {key: round(limit * CORE) if key == "cpu" else limit for key, limit in quota.items()}
    others = [held.pop(key, None) for key in _OTHER_LIMITS]
    return Project(name, weight, parent, resources_of(held), *others)
