"""Writes the parts of the client that follow from the daemon's Structs. `make generate` runs it."""

import keyword
import pkgutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

from msgspec import inspect, structs

import haizead.features
from haizea.common.flags import Flag
from haizead.contract.calls import NewLease
from haizead.contract.fields import check_for, notes_in
from haizead.contract.replies import Reply
from haizead.contract.request_fields import RoomFields
from haizead.features.site.shapes import RoomQuestion
from haizead.formats.validation import schema_of
from haizead.model.states import FINAL, TRANSITIONS

ROOT = Path(__file__).parents[2]
NOTICE = "Generated from the daemon's Structs by `make generate`. Do not edit."

SCALARS = {inspect.StrType: "str", inspect.IntType: "int", inspect.FloatType: "float", inspect.BoolType: "bool"}
JSON_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
BY_TITLE = {"Duration": "int | str | timedelta", "Time": "datetime | str"}


class ReplyTypes:
    """Each is defined after those that it refers to."""

    def __init__(self):
        self.classes = {}
        self.definitions = {}

    def spelled(self, kind):
        match kind:
            case inspect.StructType() | inspect.TypedDictType():
                return self._defined(kind)
            case inspect.UnionType():
                return " | ".join(self.spelled(each) for each in kind.types if not isinstance(each, inspect.NoneType))
            case inspect.ListType() | inspect.VarTupleType():
                return f"list[{self.spelled(kind.item_type)}]"
            case inspect.DictType():
                return f"dict[str, {self.spelled(kind.value_type)}]"
            case inspect.Metadata():
                return self.spelled(kind.type)
            case inspect.LiteralType():
                return "str"
            case inspect.AnyType():
                return "object"
        return SCALARS[type(kind)]

    def _defined(self, kind):
        name = kind.cls.__name__
        if name in self.classes:
            if self.classes[name] is not kind.cls:
                raise TypeError(f"two replies are named {name}")
            return name if name in self.definitions else f'"{name}"'
        self.classes[name] = kind.cls
        members = {
            field.encode_name: self.spelled(field.type)
            if field.required
            else f"NotRequired[{self.spelled(field.type)}]"
            for field in kind.fields
        }
        if any(map(keyword.iskeyword, members)):
            pairs = "".join(f'"{key}": {hint},' for key, hint in members.items())
            self.definitions[name] = f'{name} = TypedDict("{name}", {{{pairs}}})'
        else:
            lines = "".join(f"    {key}: {hint}\n" for key, hint in members.items())
            self.definitions[name] = f"class {name}(TypedDict):\n{lines}"
        return name


def replies():
    for module in pkgutil.walk_packages(haizead.features.__path__, "haizead.features."):
        import_module(module.name)
    types = ReplyTypes()
    for shape in sorted(_last_descendants(Reply), key=lambda shape: shape.__name__):
        types.spelled(inspect.type_info(shape))
    return f'''"""The shapes of the daemon's replies. Times are ISO 8601 strings, and a field with no value is left out.

{NOTICE}
"""

from typing import NotRequired, TypedDict

FINAL_STATES = {tuple(state for state in TRANSITIONS if state in FINAL)}

''' + "\n".join(types.definitions.values())


def _last_descendants(base):
    """One that others extend is only a part of those."""
    for shape in base.__subclasses__():
        if shape.__subclasses__():
            yield from _last_descendants(shape)
        elif shape.__module__.startswith("haizead."):
            yield shape


def flags():
    room, others = [], []
    for field in structs.fields(NewLease):
        for flag in notes_in(field.type):
            if isinstance(flag, Flag):
                table = room if field.name in RoomFields.__struct_fields__ else others
                table.append(f'"{field.encode_name}": {_spelled_flag(flag)},')
    return f'''"""The fields of a request whose flags need no code of their own.

{NOTICE}
"""

from haizea.common.flags import Flag

# A question about availability takes these too.
ROOM_FLAGS = {{{"".join(room)}}}
OTHER_FLAGS = {{{"".join(others)}}}
'''


def _spelled_flag(flag):
    options = [
        f"{name}={value!r}" for name, usual in Flag._field_defaults.items() if (value := getattr(flag, name)) != usual
    ]
    return f"Flag({', '.join([repr(flag.metavar), repr(flag.help), *options])})"


def calls():
    return f'''"""The calls that take the fields of a request as keywords.

{NOTICE}
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal

from haizea.common.replies import Availability, Lease


class RequestCalls(ABC):
    def request(self, *, {_keywords(NewLease)}) -> Lease:
        """Asks for a lease. One that does not fit comes back in state `rejected`; that is no error."""
        return self._request(locals())

    def availability(self, *, {_keywords(RoomQuestion)}) -> Availability:
        """The `earliest_start` at which such a reservation would be accepted, or the `reason` why it never would."""
        return self._availability(locals())

    @abstractmethod
    def _request(self, arguments: dict[str, Any]) -> Lease: ...

    @abstractmethod
    def _availability(self, arguments: dict[str, Any]) -> Availability: ...
'''


def _keywords(shape):
    schemas, keywords = schema_of(check_for(shape))["properties"], []
    for field in structs.fields(shape):
        hint = _taken(schemas[field.encode_name])
        if field.required:
            keywords.append(f"{field.name}: {hint},")
        elif field.default is None:
            keywords.append(f"{field.name}: {hint} | None = None,")
        else:
            keywords.append(f"{field.name}: {hint} = {field.default!r},")
    return "".join(keywords)


def _taken(schema):
    """The Python type of what a check takes."""
    if "title" in schema:
        return BY_TITLE[schema["title"]]
    if "enum" in schema:
        return f"Literal{schema['enum']}"
    kinds = []
    for kind in schema.get("type", ()):
        if kind == "array":
            kinds.append(f"Sequence[{_taken(schema.get('items', {}))}]")
        elif kind == "object":
            kinds.append(f"Mapping[str, {_taken(schema.get('additionalProperties') or {})}]")
        elif kind != "null":
            kinds.append(JSON_SCALARS[kind])
    return " | ".join(kinds) or "object"


SOURCES = {
    "client/haizea/common/replies.py": replies,
    "client/haizea/_cli/request_flags.py": flags,
    "client/haizea/_requests.py": calls,
}


def generated(path):
    command = sys.executable, "-m", "ruff", "format", f"--stdin-filename={path}"
    return subprocess.run(
        command, input=SOURCES[path](), stdout=subprocess.PIPE, text=True, check=True, cwd=ROOT
    ).stdout


if __name__ == "__main__":
    for path in SOURCES:
        (ROOT / path).write_text(generated(path))
