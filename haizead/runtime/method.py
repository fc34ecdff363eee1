"""A method of the API is declared once, with `@method` on its handler. XML-RPC, JSON and OpenAPI follow from that."""

import inspect
from collections.abc import Awaitable, Callable
from string import Template
from typing import Any, NamedTuple, TypeVar

from twisted.internet.defer import Deferred

from haizea.common.fields import FIELDS, ROOM_FIELDS
from haizead.formats.validation import Check, record
from haizead.runtime.caller import Caller

Fields = dict[str, Any]
Handler = TypeVar("Handler", bound=Callable[..., Awaitable[object]])

_NO_FIELDS = record({})
_DECLARATION = "declared_method"  # the attribute that a handler has it in


class Endpoint(NamedTuple):
    """Where a method is in the JSON API."""

    verb: str
    path: str  # a part in braces is a field

    @property
    def has_body(self) -> bool:
        return self.verb in ("POST", "PATCH")

    @property
    def path_fields(self) -> list[str]:
        return [part[1:-1] for part in self.path.split("/") if part.startswith("{")]


class Creation(NamedTuple):
    """A reply with an id has the status 201, and its address is that id below the method's path."""

    stored: str  # what such a reply means, for the API's description
    not_stored: str  # and one with no id


class Method(NamedTuple):
    name: str
    endpoint: Endpoint | None  # None if it is for XML-RPC alone
    takes: Check
    returns: Any  # a type
    for_admins: bool
    positional: str | None  # the one field that it takes, in place of a struct
    creates: Creation | None
    run: Callable[[Fields, Caller], Awaitable[object]]  # its docstring is what `system.methodHelp` returns


class PendingReply(NamedTuple):
    """What a method may return, so that the calls of a multicall share a commit: a reply that has to wait for one."""

    reply: object
    saved: Deferred[None]


def method(
    name: str,
    route: str | None = None,
    *,
    takes: Check = _NO_FIELDS,
    returns: Any,
    for_admins: bool = False,
    positional: str | None = None,
    creates: Creation | None = None,
) -> Callable[[Handler], Handler]:
    """`route` is a verb and a path, as in "GET /things/{id}"."""

    def declare(handler: Handler) -> Handler:
        declaration = Method(
            name=name,
            endpoint=Endpoint(*route.split()) if route else None,
            takes=takes,
            returns=returns,
            for_admins=for_admins,
            positional=positional,
            creates=creates,
            run=handler,
        )
        setattr(handler, _DECLARATION, declaration)
        return handler

    return declare


def methods_of(api: object) -> dict[str, Method]:
    """Those that its class declares, by name."""
    methods = {}
    for attribute, member in vars(type(api)).items():
        if declaration := getattr(member, _DECLARATION, None):
            methods[declaration.name] = declaration._replace(run=getattr(api, attribute))
    return methods


def help_of(run: object) -> str:
    text = Template(inspect.getdoc(run) or "")
    return text.substitute(fields=", ".join(FIELDS), room_fields=", ".join(ROOM_FIELDS))


async def once_saved(result: object) -> Any:
    if isinstance(result, PendingReply):
        await result.saved
        return result.reply
    return result
