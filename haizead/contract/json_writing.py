"""Replies and results as JSON."""

import json

import msgspec

_encode = msgspec.json.Encoder().encode


def as_json(value: object) -> bytes:
    """In ASCII, so that no reader takes a character for a line's end, and half of a surrogate pair can be written."""
    try:
        if (text := _encode(value)).isascii():
            return text
    except UnicodeEncodeError:
        pass
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()
