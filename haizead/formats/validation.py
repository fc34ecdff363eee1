"""Checks for mappings and lists, with every problem reported at its key and the nearest known key suggested."""

import reprlib
from collections.abc import Callable, Collection, Mapping
from datetime import date
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

from haizea.common.spelling import nearest, tidy_key
from haizead.formats.errors import InputError

MOST_PROBLEMS = 20
MOST_CHOICES = 70

Check = Callable[[Any], Any]  # returns the value in plain form, or raises ValueError saying what is wrong
Schema = dict[str, Any]  # in JSON Schema
Checker = TypeVar("Checker", bound=Check)
Key = TypeVar("Key", str, int)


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


def require_kind(value: object, kinds: tuple[type, ...], wanted: str) -> None:
    """For a check that takes several kinds of value, so that its refusal names them all."""
    if isinstance(value, bool) or not isinstance(value, kinds):
        raise ValueError(f"must be {wanted}, not {quoted(value)}")


class _ProblemsError(Exception):
    """In the members of a mapping or a list."""

    def __init__(self, problems: list[tuple[str, str]]) -> None:
        self.problems = problems  # each with its place, such as .groups[0].vms


def validate(check: Check, value: object, source: str = "") -> Any:
    try:
        return check(value)
    except ValueError as error:
        problems = [("", str(error))]
    except _ProblemsError as error:
        problems = error.problems
    lines = sorted(": ".join(filter(None, (source, place.lstrip("."), words))) for place, words in problems)
    raise InputError("\n".join(lines[:MOST_PROBLEMS]))


def record(
    fields: Mapping[str, Check],
    defaults: Mapping[str, object] = {},
    required: Collection[str] = (),
    misplaced: Callable[[str], str | None] = lambda _: None,
) -> Check:
    """A mapping with known keys. Keys ignore case, and one with no value counts as left out.

    `misplaced` gives the right place of a key that belongs elsewhere.
    """

    def check_member(key: str, member: object) -> Any:
        if key not in fields:
            place = misplaced(key)
            advice = f"did you mean {place!r}?" if place else suggestion(key, fields)
            raise ValueError(f"unknown name; {advice}")
        if member is None:
            raise ValueError("is required")
        return fields[key](member)

    properties = {name: schema_of(check) for name, check in fields.items()}

    @taking("object", properties=properties, required=list(required), additionalProperties=False)
    def check(value: object) -> Any:
        given = {**defaults, **tidy_keys(value)}
        for name in required:
            given.setdefault(name, None)
        return _checked_members(given, check_member)

    return check


def mapping_of(check_for: Callable[[str], Check]) -> Check:
    """A mapping with any keys."""
    remembered = lru_cache(maxsize=64)(check_for)
    return lambda value: _checked_members(tidy_keys(value), lambda key, member: remembered(key)(member))


def named(check_item: Check, most: int) -> Check:
    """A mapping whose keys are the user's own names, and are kept as they are spelled."""

    @taking("object", additionalProperties=schema_of(check_item), maxProperties=most)
    def check(value: object) -> Any:
        if not isinstance(value, dict) or len(value) > most:
            raise ValueError(f"must be a mapping of at most {most:,} names to their settings, not {quoted(value)}")
        given: dict[str, object] = {str(name): {} if member is None else member for name, member in value.items()}
        return _checked_members(given, lambda _, member: check_item(member))

    return check


def list_of(check_item: Check, longest: int) -> Check:
    @taking("array", items=schema_of(check_item), minItems=1, maxItems=longest)
    def check(value: object) -> Any:
        if not isinstance(value, list) or not 1 <= len(value) <= longest:
            raise ValueError(f"must be a list of 1 to {longest:,} entries, not {quoted(value)}")
        return list(_checked_members(dict(enumerate(value)), lambda _, item: check_item(item)).values())

    return check


def tidy_keys(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"must be a mapping of names to values, not {quoted(value)}")
    tidied: dict[str, Any] = {}
    for key, member in value.items():
        name = tidy_key(str(key))
        if name in tidied:
            raise ValueError(f"{quoted(name)} is given twice")
        if member is not None:
            tidied[name] = member
    return tidied


def suggestion(word: str, known: Collection[str]) -> str:
    if meant := nearest(word, known):
        return f"did you mean {meant!r}?"
    if not known:
        return "none is expected here"
    choices = ", ".join(islice(known, MOST_CHOICES))
    return f"the choices are {choices} and more" if len(known) > MOST_CHOICES else f"the choices are {choices}"


def _checked_members(members: Mapping[Key, object], check: Callable[[Key, object], Any]) -> dict[Key, Any]:
    """It stops once it has problems enough to report, since a suggestion takes long to find."""
    checked, problems = {}, []
    for key, member in members.items():
        try:
            checked[key] = check(key, member)
        except ValueError as error:
            problems.append((_step_to(key), str(error)))
        except _ProblemsError as error:
            problems += [(_step_to(key) + place, words) for place, words in error.problems]
        if len(problems) >= MOST_PROBLEMS:
            break
    if problems:
        raise _ProblemsError(problems)
    return checked


def _step_to(key: str | int) -> str:
    return f"[{key}]" if isinstance(key, int) else f".{key[:64]}"
