"""What a caller may ask for, whichever method it is asked with."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Protocol, TypeVar

from haizea import Fault, FaultCode
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.request import request_of
from haizead.formats.validation import quoted, record, suggestion
from haizead.model.projects import Projects
from haizead.model.request import Request
from haizead.service.api.method import Fields
from haizead.service.caller import Caller

EARLIEST_TIME = int(datetime.min.replace(tzinfo=UTC).timestamp())
MOST_SUGGESTED = 1000
NAMED_IN_A_PROJECT = record({"name": values.word, "project": values.word}, required=["name"])


class _OfAProject(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def project(self) -> str: ...


Named = TypeVar("Named", bound=_OfAProject)


def moment(value: object) -> int:
    """A time in the east of the year 1 is before any that can be written in UTC."""
    return max(EARLIEST_TIME, values.instant(value))


def request_for(caller: Caller, fields: Fields) -> Request:
    request = request_of({"project": caller.default_project} | fields)._replace(
        user=caller.name, repeat=fields.get("repeat")
    )
    require_project(caller, request.project)
    return request


def require_project(caller: Caller, project: str) -> str:
    if not caller.may_use(project):
        raise Fault(FaultCode.NOT_ALLOWED, f"project: {caller.name} is not in {quoted(project)}")
    return project


def require_listed(projects: Projects, project: str) -> None:
    if not projects.allows(project):
        fault = "is required here" if project == "default" else f"there is no {quoted(project)}"
        raise InputError(f"project: {fault}; {suggestion(project, projects.listed)}")


def the_one_named(kind: str, visible: Iterable[Named], fields: Fields, caller: Caller) -> Named:
    """With no project given, the name must be in only one of the caller's: this is for what cannot be undone."""
    if "project" in fields:
        require_project(caller, fields["project"])
    among = [each for each in visible if fields.get("project") in (None, each.project)]
    if not (found := [each for each in among if each.name == fields["name"]]):
        advice = f"; {suggestion(fields['name'], [each.name for each in among[:MOST_SUGGESTED]])}" if among else ""
        raise Fault(FaultCode.UNKNOWN_ID, f"there is no {kind} {quoted(fields['name'])}{advice}")
    if len(found) > 1:
        projects = " and ".join(sorted(each.project for each in found[:2]))
        raise InputError(f"project: is required, as {projects} each have one named {fields['name']}")
    return found[0]


def is_too_large(request: Request, most_vms: int) -> bool:
    return sum(group.vms for group in request.groups) > most_vms


def require_size(request: Request, most_vms: int) -> None:
    if is_too_large(request, most_vms):
        raise Fault(FaultCode.OVER_LIMIT, f"vms: a lease has at most {most_vms:,} here (limits.vms)")
