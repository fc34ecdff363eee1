"""The `users` of the configuration."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, NamedTuple

from haizead.formats import people, values
from haizead.formats.errors import InputError
from haizead.formats.sections import check_of, keys_of
from haizead.formats.validation import named, quoted, suggestion
from haizead.model.roles import Role

MAX_USERS = 100_000


class User(NamedTuple):
    admin: Annotated[bool, values.boolean] = False
    projects: Annotated[Any, people.projects_or_roles] = None
    email: Annotated[str | None, people.mail_address] = None


check_users = named(check_of(keys_of(User)), MAX_USERS)


def roles_of_user(name: str, user: User) -> dict[str, Role]:
    return people.roles_of(user.projects if user.projects is not None else () if user.admin else (name,))


def require_their_projects(users: Mapping[str, User], projects: Collection[str], source: str) -> None:
    problems = [
        f"{source}: users.{name}.projects: there is no project {quoted(project)}; {suggestion(project, projects)}"
        for name, user in users.items()
        for project in roles_of_user(name, user)
        if projects and project not in projects
    ]
    if problems:
        raise InputError("\n".join(problems[:20]))
