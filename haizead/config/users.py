"""The `users` of the configuration."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, NamedTuple

from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.sections import check_of, keys_of
from haizead.formats.validation import list_of, named, quoted, suggestion

MAX_USERS = 100_000

_PROJECTS = list_of(values.word, longest=10_000)


def _projects(value: object) -> Any:
    return [] if value == [] else _PROJECTS([value] if isinstance(value, str) else value)


class User(NamedTuple):
    admin: Annotated[bool, values.boolean] = False
    projects: Annotated[tuple[str, ...] | None, _projects] = None


check_users = named(check_of(keys_of(User)), MAX_USERS)


def projects_of_user(name: str, user: User) -> tuple[str, ...]:
    return user.projects if user.projects is not None else () if user.admin else (name,)


def require_their_projects(users: Mapping[str, User], projects: Collection[str], source: str) -> None:
    problems = [
        f"{source}: users.{name}.projects: there is no project {quoted(project)}; {suggestion(project, projects)}"
        for name, user in users.items()
        for project in projects_of_user(name, user)
        if projects and project not in projects
    ]
    if problems:
        raise InputError("\n".join(problems[:20]))
