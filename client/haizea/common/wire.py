"""Writes XML-RPC. The standard library's writer refuses 64-bit integers, and garbles or breaks on some characters."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

# What XML 1.0 has no way to carry.
UNWRITABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_PROLOGUE = "<?xml version='1.0'?>\n"
_CONTAINERS = dict, list, tuple
_SCALARS = frozenset((str, int, float, bool))
_SHORT_LIST = 16


def call(method: str, fields: Mapping[str, object]) -> bytes:
    """Raises ValueError for text that would not arrive intact."""
    body = f"<methodCall><methodName>{method}</methodName><params><param>{_value(fields)}</param></params></methodCall>"
    if match := UNWRITABLE.search(body):
        raise ValueError(f"the character {match[0]!a} cannot be sent")
    return _document(body)


def response(result: object) -> bytes:
    return _document(f"<methodResponse><params><param>{_value(result)}</param></params></methodResponse>")


def is_long(value: object) -> bool:
    """Whether it is worth writing in pieces."""
    if isinstance(value, dict):
        return any(is_long(member) for member in value.values() if isinstance(member, _CONTAINERS))
    if not isinstance(value, _CONTAINERS):
        return False
    return len(value) > _SHORT_LIST or (not _SCALARS.issuperset(map(type, value)) and any(map(is_long, value)))


def response_in_pieces(result: object) -> Iterator[bytes]:
    """Each is quick to make."""
    yield f"{_PROLOGUE}<methodResponse><params><param>".encode()
    yield from map(_encoded, _pieces(result))
    yield b"</param></params></methodResponse>\n"


def fault(code: int, message: str) -> bytes:
    return _document(f"<methodResponse><fault>{_value(fault_struct(code, message))}</fault></methodResponse>")


def fault_struct(code: int, message: str) -> dict[str, object]:
    return {"faultCode": int(code), "faultString": message}


def _document(body: str) -> bytes:
    return _encoded(f"{_PROLOGUE}{body}\n")


def _encoded(text: str) -> bytes:
    return UNWRITABLE.sub(lambda match: ascii(match[0])[1:-1], text).encode()


def _pieces(value: object) -> Iterator[str]:
    if not is_long(value):
        yield _value(value)
    elif isinstance(value, list | tuple):
        yield "<value><array><data>"
        for item in value:
            yield from _pieces(item)
        yield "</data></array></value>"
    elif isinstance(value, dict):
        yield "<value><struct>"
        for name, member in value.items():
            if member is not None:
                yield f"<member><name>{str(name).translate(_ESCAPES)}</name>"
                yield from _pieces(member)
                yield "</member>"
        yield "</struct></value>"


def _without_exponent(number: str) -> str:
    """XML-RPC allows none."""
    if "e" not in number:
        return number
    from decimal import Decimal

    return text if "." in (text := f"{Decimal(number):f}") else f"{text}.0"


def _value(value: object) -> str:
    match value:
        case str():
            content = f"<string>{value.translate(_ESCAPES)}</string>"
        case bool():
            content = f"<boolean>{value:d}</boolean>"
        case int():
            content = f"<int>{value}</int>" if -(2**31) <= value < 2**31 else f"<i8>{value}</i8>"
        case float():
            content = f"<double>{_without_exponent(repr(value))}</double>"
        case list() | tuple():
            content = f"<array><data>{''.join(map(_value, value))}</data></array>"
        case datetime():
            content = f"<string>{value.isoformat()}</string>"
        case timedelta():
            return _value(value.total_seconds())
        case Mapping():
            members = "".join(
                f"<member><name>{str(name).translate(_ESCAPES)}</name>{_value(member)}</member>"
                for name, member in value.items()
                if member is not None
            )
            content = f"<struct>{members}</struct>"
        case _:
            raise ValueError(f"{value!r} cannot be sent")
    return f"<value>{content}</value>"
