"""Prints the Python client's types as TypeScript, so that the portal's scripts are checked against the API."""

from types import UnionType
from typing import get_args, get_origin, get_type_hints, is_typeddict

from haizea.common import replies

PLAIN = {str: "string", int: "number", float: "number", bool: "boolean"}


def spelled(kind):
    origin, parts = get_origin(kind), [*map(spelled, get_args(kind))]
    if origin in (list, dict):
        return f"{'Array' if origin is list else 'Record'}<{', '.join(parts)}>"
    return (
        " | ".join(parts)
        if origin is UnionType
        else kind.__name__
        if is_typeddict(kind)
        else PLAIN.get(kind, "unknown")
    )


def interface(kind):
    hints = get_type_hints(kind).items()
    members = (f"{name}{'?' * (name in kind.__optional_keys__)}: {spelled(hint)};" for name, hint in hints)
    return f"interface {kind.__name__} {{ {' '.join(members)} }}"


if __name__ == "__main__":
    print("declare namespace Api {", *map(interface, filter(is_typeddict, vars(replies).values())), "}", sep="\n")
