"""A method of the XML-RPC API. The docstring of its `run` is what `system.methodHelp` returns."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from haizead.formats.validation import Check
from haizead.service.api.access import Caller

Fields = dict[str, Any]


class Method(NamedTuple):
    check: Check
    run: Callable[[Fields, Caller], Awaitable[object]]
    for_admins: bool = False
    positional: str | None = None  # the one field that it takes, in place of a struct
