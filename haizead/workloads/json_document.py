"""A file that is one JSON value, whose long lists are read item by item so that each has its line."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from haizead.formats.errors import InputError
from haizead.formats.text import NOT_UNICODE, UNDECODED, first_characters

MAX_CHARACTERS = 2**30
_BLANKS = re.compile(r"\s*")


def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) < len(pairs):
        names = [name for name, _ in pairs]
        raise InputError(f"{next(name for name in members if names.count(name) > 1)}: is given twice")
    return members


def require_decoded(value: object) -> None:
    """Of what is used. Other members of a file may have any bytes."""
    if UNDECODED in str(value):
        raise InputError(NOT_UNICODE)


class JsonDocument:
    def __init__(self, path: Path, decoder: json.JSONDecoder | None = None) -> None:
        self._text = first_characters(path, MAX_CHARACTERS + 1)
        if len(self._text) > MAX_CHARACTERS:
            raise InputError(f"{path}: JSON is read up to {MAX_CHARACTERS // 2**30} GiB; export a shorter period")
        self._path, self._decoder = path, decoder or json.JSONDecoder()
        self._at, self._counted_to, self._line = 0, 0, 1
        self._skip_blanks()

    @property
    def line(self) -> int:
        self._line += self._text.count("\n", self._counted_to, self._at)
        self._counted_to = self._at
        return self._line

    def is_at(self, mark: str) -> bool:
        return self._text.startswith(mark, self._at)

    def value(self) -> Any:
        try:
            value, self._at = self._decoder.raw_decode(self._text, self._at)
        except json.JSONDecodeError as error:
            raise InputError(f"{self._path}, line {error.lineno}: not whole JSON ({error.msg.lower()})") from None
        except InputError as error:
            raise self.error(str(error)) from None
        except (RecursionError, ValueError):
            raise self.error("nested too deeply, or with a number that is too long") from None
        self._skip_blanks()
        return value

    def require_decoded(self) -> None:
        """For a file of which everything is used."""
        if (place := self._text.find(UNDECODED)) >= 0:
            self._at = place
            raise self.error(NOT_UNICODE)

    def items(self) -> Iterator[tuple[int, Any]]:
        """Of the array that comes next, each with its first line."""
        return ((self.line, self.value()) for _ in self._between("[", "]"))

    def keys(self) -> Iterator[str]:
        """Of the object that comes next. After each, the caller takes its `value` or its `items`."""
        for _ in self._between("{", "}"):
            key = str(self.value())
            self._take(":")
            yield key

    def require_end(self) -> None:
        if self._at < len(self._text):
            raise self.error("more follows the end of the JSON; name each export as a file of its own")

    def error(self, words: str) -> InputError:
        return InputError(f"{self._path}, line {self.line}: {words}")

    def _between(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        while not self.is_at(closing):
            yield
            if not self.is_at(closing):
                self._take(",")
        self._take(closing)

    def _take(self, mark: str) -> None:
        if not self.is_at(mark):
            problem = f"not whole JSON (expecting {mark!r})"
            if self._at >= len(self._text):
                problem += "; is the file cut short?"
            raise self.error(problem)
        self._at += 1
        self._skip_blanks()

    def _skip_blanks(self) -> None:
        blanks = _BLANKS.match(self._text, self._at)
        self._at = blanks.end() if blanks else self._at
