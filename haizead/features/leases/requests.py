"""What a caller may ask for, whichever method it is asked with."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Protocol, TypeVar

from haizea.common.faults import Fault, FaultCode
from haizead.contract.request import request_of
from haizead.features.users.directory import UserDirectory
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.validation import list_of, quoted, record, suggestion, taking
from haizead.model.projects import Projects
from haizead.model.request import Request
from haizead.model.roles import Role
from haizead.runtime.caller import Caller
from haizead.runtime.method import Fields

EARLIEST_TIME = int(datetime.min.replace(tzinfo=UTC).timestamp())
MOST_SUGGESTED = 1000
MOST_SEATS = 1000
MOST_SEATS_IN_A_SERIES = 50_000
MOST_TEXT_IN_A_SERIES = 2_000_000
SEAT_LIST = list_of(values.word, MOST_SEATS)
NAMED_IN_A_PROJECT = record({"name": values.word, "project": values.word}, required=["name"])


class _OfAProject(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def project(self) -> str: ...


Named = TypeVar("Named", bound=_OfAProject)


@taking(like=values.instant)
def moment(value: object) -> int:
    """A time in the east of the year 1 is before any that can be written in UTC."""
    return max(EARLIEST_TIME, values.instant(value))


def request_for(caller: Caller, fields: Fields) -> Request:
    """`for_user` and `seats` have been checked, and are ids."""
    request = request_of({"project": caller.default_project} | fields)
    require_project(caller, request.project)
    own: Fields = {name: fields.get(name) for name in ("repeat", "end", "seats", "check_in", "heartbeat", "tags")}
    return request._replace(user=fields.get("for_user", caller.id), **own)


def require_project(caller: Caller, project: str) -> str:
    return caller.require_role(project, Role.MEMBER)


def require_user(users: UserDirectory, caller: Caller) -> str:
    if caller.name not in users:
        lack = f"{caller.name} is not one of this site's" if users.configured else "this site has no"
        raise Fault(FaultCode.CONFLICT, f"that is for a user, and {lack} users")
    return caller.name


def users_in(users: UserDirectory, project: str, names: Iterable[str], field: str) -> tuple[str, ...]:
    """Their ids. A site with no users takes any name."""
    spelled = tuple(map(users.spelling_of, map(str.strip, names)))
    strangers = [name for name in spelled if not ((user := users.caller(name)) and user.role_in(project))]
    if strangers and users.configured:
        others = f", nor are {len(strangers) - 1:,} more" * (len(strangers) > 1)
        raise InputError(f"{field}: {quoted(strangers[0])} is not in {project}{others}; 'haizea user add' adds them")
    if twice := [name for name, times in Counter(spelled).items() if times > 1]:
        raise InputError(f"{field}: {quoted(twice[0])} is there twice")
    return tuple(map(users.id_of, spelled))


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


def require_series_size(characters: int, seats: int) -> None:
    """Both are over all of its occurrences. It is for when a series is booked, and for any change that adds to it."""
    if characters > MOST_TEXT_IN_A_SERIES:
        most = f"{MOST_TEXT_IN_A_SERIES:,} characters of user_data, ssh_key, input_hosts, seats, tags and where"
    elif seats > MOST_SEATS_IN_A_SERIES:
        most = f"{MOST_SEATS_IN_A_SERIES:,} seats"
    else:
        return
    raise Fault(FaultCode.OVER_LIMIT, f"the occurrences of a series have at most {most} between them")
