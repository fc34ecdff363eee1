"""Schemas for mappings, with every problem reported at its key and the nearest known key suggested."""

import reprlib
from collections.abc import Callable, Collection, Mapping
from datetime import date
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

import voluptuous

from haizea.common.spelling import nearest
from haizead.formats.errors import InputError

MOST_PROBLEMS = 20
MOST_CHOICES = 70

Check = Callable[[Any], Any]  # returns the value in plain form, or raises ValueError saying what is wrong


Schema = dict[str, Any]  # in JSON Schema
Checker = TypeVar("Checker", bound=Check)


def taking(*types: str, like: Check | None = None, **keywords: object) -> Callable[[Checker], Checker]:
    """Says what a check takes in JSON, for the API's description: these types, and what another check takes."""

    def describe(check: Checker) -> Checker:
        schema: Schema = (schema_of(like) if like else {}) | keywords
        check.__dict__["schema"] = schema | {"type": [*dict.fromkeys([*schema.get("type", ()), *types])]}
        return check

    return describe


def schema_of(check: Check) -> Schema:
    schema: Schema = getattr(check, "schema", {})
    return schema


def quoted(value: object) -> str:
    """Short enough for a message, however large it is."""
    return f"the date {value}" if isinstance(value, date) else reprlib.repr(value)


def validate(check: Check, value: object, source: str = "") -> Any:
    try:
        return _reported(check)(value)
    except voluptuous.Invalid as invalid:
        errors = invalid.errors if isinstance(invalid, voluptuous.MultipleInvalid) else [invalid]
        problems = sorted(": ".join(filter(None, (source, _dotted(error.path), error.msg))) for error in errors)
        raise InputError("\n".join(problems[:MOST_PROBLEMS])) from None


def record(
    fields: Mapping[str, Check],
    defaults: Mapping[str, object] = {},
    required: Collection[str] = (),
    misplaced: Callable[[str], str | None] = lambda _: None,
) -> Check:
    """A mapping with known keys. Keys ignore case, and one with no value counts as left out.

    `misplaced` gives the right place of a key that belongs elsewhere.
    """

    def unknown(key: str) -> None:
        place = misplaced(key)
        raise voluptuous.Invalid(f"unknown name; {f'did you mean {place!r}?' if place else suggestion(key, fields)}")

    keys = {name: voluptuous.Required(name, "is required") if name in required else name for name in fields}
    schema = voluptuous.Schema({keys[name]: _reported(check) for name, check in fields.items()} | {unknown: object})

    properties = {name: schema_of(check) for name, check in fields.items()}

    @taking("object", properties=properties, required=list(required), additionalProperties=False)
    def check(value: object) -> Any:
        given = tidy_keys(value)
        if len(given) > MOST_PROBLEMS:  # a suggestion takes long to find
            for key in [key for key in given if key not in fields][MOST_PROBLEMS:]:
                del given[key]
        return schema({**defaults, **given})

    return check


def mapping_of(check_for: Callable[[str], Check]) -> Check:
    """A mapping with any keys."""

    @lru_cache(maxsize=64)
    def record_of(*keys: str) -> Check:
        return record({key: check_for(key) for key in keys})

    def check(value: object) -> Any:
        given = tidy_keys(value)
        return record_of(*given)(given)

    return check


def named(check_item: Check, most: int) -> Check:
    """A mapping whose keys are the user's own names, and are kept as they are spelled."""

    @taking("object", additionalProperties=schema_of(check_item), maxProperties=most)
    def check(value: object) -> Any:
        if not isinstance(value, dict) or len(value) > most:
            raise ValueError(f"must be a mapping of at most {most:,} names to their settings, not {quoted(value)}")
        given: dict[str, object] = {str(name): {} if member is None else member for name, member in value.items()}
        return voluptuous.Schema(dict.fromkeys(given, _reported(check_item)))(given)

    return check


def list_of(check_item: Check, longest: int) -> Check:
    schema = voluptuous.Schema([_reported(check_item)])

    @taking("array", items=schema_of(check_item), minItems=1, maxItems=longest)
    def check(value: object) -> Any:
        if not isinstance(value, list) or not 1 <= len(value) <= longest:
            raise ValueError(f"must be a list of 1 to {longest:,} entries, not {quoted(value)}")
        return schema(value)

    return check


def tidy_keys(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"must be a mapping of names to values, not {quoted(value)}")
    tidied: dict[str, Any] = {}
    for key, member in value.items():
        name = str(key).strip().lower().replace("-", "_")
        if name in tidied:
            raise ValueError(f"{quoted(name)} is given twice")
        if member is not None:
            tidied[name] = member
    return tidied


def suggestion(word: str, known: Collection[str]) -> str:
    if meant := nearest(word, known):
        return f"did you mean {meant!r}?"
    choices = ", ".join(islice(known, MOST_CHOICES)) + " and more" * (len(known) > MOST_CHOICES)
    return f"the choices are {choices}" if known else "none is expected here"


def _reported(check: Check) -> Check:
    def reporting(value: object) -> Any:
        try:
            return check(value)
        except ValueError as error:
            raise voluptuous.Invalid(str(error)) from None

    return reporting


def _dotted(path: list[Any]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{str(step)[:64]}" for step in path).lstrip(".")
