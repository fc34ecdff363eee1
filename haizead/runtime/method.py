"""A method of the API. The docstring of its `run` is what `system.methodHelp` returns."""

import inspect
from collections.abc import Awaitable, Callable
from string import Template
from typing import Any, NamedTuple

from twisted.internet.defer import Deferred

from haizea.common.fields import FIELDS, ROOM_FIELDS
from haizead.formats.validation import Check
from haizead.runtime.caller import Caller

Fields = dict[str, Any]


class Method(NamedTuple):
    check: Check
    run: Callable[[Fields, Caller], Awaitable[object]]
    for_admins: bool = False
    positional: str | None = None  # the one field that it takes, in place of a struct


class PendingReply(NamedTuple):
    """What a method may return, so that the calls of a multicall share a commit: a reply that has to wait for one."""

    reply: object
    saved: Deferred[None]


def help_of(run: object) -> str:
    text = Template(inspect.getdoc(run) or "")
    return text.substitute(fields=", ".join(FIELDS), room_fields=", ".join(ROOM_FIELDS))


async def once_saved(result: object) -> Any:
    if isinstance(result, PendingReply):
        await result.saved
        return result.reply
    return result
