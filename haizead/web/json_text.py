"""Reads and writes JSON within the limits that XML-RPC has, in steps that are short."""

import json
from collections.abc import Iterator
from typing import Any

from haizea.common import wire
from haizea.common.faults import Fault, FaultCode
from haizead.formats.validation import Schema, quoted, suggestion

DEEPEST_NESTING = 16
ITEMS_AT_ONCE = 50
_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
_dumps = json.JSONEncoder(separators=(",", ":")).encode


def parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise Fault(FaultCode.INVALID, f"the body is not JSON: {error}") from None


def steps_of_checking(value: Any, schema: Schema, place: str = "", depth: int = 0) -> Iterator[None]:
    """For what a method's own checks let pass, since they also read YAML and XML: a type, a character, or a null."""
    if depth > DEEPEST_NESTING:
        raise _too_deep()
    if value is None:
        return
    kind = "integer" if type(value) is float and value.is_integer() else _TYPES[type(value)]
    if (types := schema.get("type")) and kind not in types and not (kind == "integer" and "number" in types):
        wanted = " or ".join(each for each in types if each != "null")
        raise Fault(FaultCode.INVALID, f"{place or 'the body'}: must be of type {wanted}, not {quoted(value)}")
    if kind == "string":
        require_writable(value, place)
    elif kind == "array":
        for number, item in enumerate(value):
            yield from steps_of_checking(item, schema.get("items", {}), f"{place}[{number}]", depth + 1)
            yield
    elif kind == "object":
        for name, member in value.items():
            known, others = schema.get("properties", {}), schema.get("additionalProperties")
            inner = f"{place}.{require_writable(name, place)[:64]}".lstrip(".")
            if member is None and name not in known and others is False:
                raise Fault(FaultCode.INVALID, f"{inner}: unknown name; {suggestion(name[:64], known)}")
            yield from steps_of_checking(member, known.get(name) or others or {}, inner, depth + 1)
            yield


def require_writable(text: str, place: str) -> str:
    """Whatever is stored can be read back over XML-RPC."""
    if match := wire.UNWRITABLE.search(text):
        raise Fault(FaultCode.INVALID, f"{place or 'a name'}: cannot have the character {match[0]!a}")
    return text


def in_pieces(value: object) -> Iterator[bytes]:
    """`json.dumps` lets no other thread run until it is done."""
    if not wire.is_long(value):
        yield written(value)
    elif isinstance(value, dict):
        members = ((name, member) for name, member in value.items() if member is not None)
        yield b"{"
        for place, (name, member) in enumerate(members):
            yield b"," * bool(place) + written(name) + b":"
            yield from in_pieces(member)
        yield b"}"
    elif isinstance(value, list | tuple):
        yield b"["
        for place in range(0, len(value), ITEMS_AT_ONCE):
            yield b"," * bool(place) + written(value[place : place + ITEMS_AT_ONCE])[1:-1]
        yield b"]"


def written(value: object) -> bytes:
    return _dumps(_without_nones(value)).encode()


def _without_nones(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_nones(member) for name, member in value.items() if member is not None}
    return [*map(_without_nones, value)] if isinstance(value, list | tuple) else value


def _too_deep() -> Fault:
    return Fault(FaultCode.OVER_LIMIT, f"values are nested at most {DEEPEST_NESTING} deep")
