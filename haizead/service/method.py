"""A method of the XML-RPC API. The docstring of its `run` is what `system.methodHelp` returns."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from haizead.formats.validation import Check

Fields = dict[str, Any]


class Method(NamedTuple):
    check: Check
    run: Callable[[Fields], Awaitable[object]]
