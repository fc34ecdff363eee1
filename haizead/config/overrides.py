"""Lays one setting, under its dotted key, over a configuration that has not been checked yet."""

import re

from haizea.common.spelling import tidy_key
from haizead.formats.errors import InputError
from haizead.formats.validation import quoted


def steps_of(key: str) -> list[str]:
    """A list's entry is `hosts.2` or, as error messages have it, `hosts[2]`."""
    return re.sub(r"\[(\d+)\]", r".\1", key).split(".")


def is_about_hosts(key: str) -> bool:
    return steps_of(key.lower())[:2] in (["site"], ["site", "hosts"])


def with_setting(tree: object, key: str, value: object) -> object:
    """The tree itself is left as it is. A key that leads nowhere raises InputError."""
    steps = steps_of(key)

    def changed(node: object, depth: int) -> object:
        if depth == len(steps):
            return value
        step, place = steps[depth], ".".join(steps[:depth]) or "the configuration"
        if isinstance(node, list):
            if not re.fullmatch(r"[0-9]{1,9}", step) or (index := int(step)) > len(node):
                advice = f"give an entry's number, counted from 0, or {len(node)} to add one"
                raise InputError(f"{key}: {place} is a list of {len(node)}, and has no {quoted(step)}; {advice}")
            entry = node[index] if index < len(node) else None
            return [*node[:index], changed(entry, depth + 1), *node[index + 1 :]]
        if node in (None, ""):
            node = {}
        if not isinstance(node, dict):
            raise InputError(f"{key}: {place} is {quoted(node)}, which has no keys; set the whole of it")
        # A key keeps the spelling that it has, which matters in the names of projects.
        name = next((name for name in node if tidy_key(str(name)) == tidy_key(step)), step)
        return node | {name: changed(node.get(name), depth + 1)}

    return changed(tree, 0)
