"""Replies and results as JSON."""

import json
from collections.abc import Sequence
from contextlib import suppress

import msgspec

_encode = msgspec.json.Encoder().encode


def each_as_json(values: Sequence[object]) -> list[bytes]:
    """Nearly always they are all in ASCII as they come."""
    with suppress(UnicodeEncodeError):
        if all(map(bytes.isascii, texts := list(map(_encode, values)))):
            return texts
    return list(map(as_json, values))


def as_json(value: object) -> bytes:
    """In ASCII, so that no reader takes a character for a line's end, and half of a surrogate pair can be written."""
    try:
        if (text := _encode(value)).isascii():
            return text
    except UnicodeEncodeError:
        pass
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()
