"""Labels and the rules that go by them, as users write and see them."""

import re
from typing import Any

from haizea.common.spelling import tidy_key
from haizead.formats import values
from haizead.formats.validation import Check, list_of, mapping_of, quoted, taking, tidy_keys
from haizead.model.labels import HOST, HostLabels
from haizead.model.rules import Where

MOST_LABELS = 32  # of a host, or in one `where`
MOST_VALUES, MOST_HOSTS_NAMED = 100, 1000


@taking(like=values.word)
def label(value: object) -> str:
    if not re.fullmatch(r"[a-z][\w./]{0,62}", name := tidy_key(values.text(value)), re.ASCII):
        raise ValueError(f"must be the name of a label, such as rack, not {quoted(value)}")
    return name


def _value(value: object) -> str:
    """JSON's `true` is meant as text too, but its 12.10 has become 12.1."""
    if isinstance(value, float):
        raise ValueError(f"must be text, so put {value} in quotes")
    spelled = str(value).lower() if isinstance(value, bool) else value
    if not (text := values.word(spelled).strip()).isprintable():
        raise ValueError(f"must be text on one line, not {quoted(value)}")
    return text


def _with_few_labels(value: object) -> dict[str, Any]:
    if len(given := tidy_keys(value)) > MOST_LABELS:
        raise ValueError(f"must have at most {MOST_LABELS} labels")
    return {label(name): member for name, member in given.items()}


def _own_label(name: str) -> Check:
    def refuse(_: object) -> None:
        raise ValueError("is every host's own name already")

    return refuse if name == HOST else _value


def _choices(name: str) -> Check:
    if name == HOST:
        return lambda value: (
            values.host_list(values.text(value) if isinstance(value, int) else value, MOST_HOSTS_NAMED),
        )
    return lambda value: tuple(dict.fromkeys(_VALUES(value))) if isinstance(value, list) else (_value(value),)


_VALUES, _LABELS, _WHERE = list_of(_value, MOST_VALUES), mapping_of(_own_label), mapping_of(_choices)


def host_labels(value: object) -> HostLabels:
    return tuple(sorted(_LABELS(_with_few_labels(value)).items()))


@taking("object", additionalProperties={"type": ["string", "array", "integer", "boolean", "null"]})
def where(value: object) -> Where:
    return tuple(sorted(_WHERE(_with_few_labels(value)).items()))
