"""The `users` of the configuration."""

from collections.abc import Mapping
from typing import Any

from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.validation import list_of, named, quoted, record, suggestion

MAX_USERS = 100_000

_PROJECTS = list_of(values.word, longest=10_000)


def _projects(value: object) -> Any:
    return [] if value == [] else _PROJECTS([value] if isinstance(value, str) else value)


_FIELDS = {"admin": values.boolean, "projects": _projects}
check_users = named(record(_FIELDS, {"admin": False}), MAX_USERS)


def projects_of_user(name: str, user: Mapping[str, Any]) -> list[str]:
    return list(user.get("projects", () if user["admin"] else [name]))


def require_their_projects(users: Mapping[str, Any], projects: Mapping[str, Any], source: str) -> None:
    problems = [
        f"{source}: users.{name}.projects: there is no project {quoted(project)}; {suggestion(project, projects)}"
        for name, user in users.items()
        for project in projects_of_user(name, user)
        if projects and project not in projects
    ]
    if problems:
        raise InputError("\n".join(problems[:20]))
