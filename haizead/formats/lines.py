"""Workload files, plain or gzipped, and their lines."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from itertools import chain
from pathlib import Path
from typing import IO, Any

from haizead.formats.errors import InputError, in_one_line

MAX_LINE_LENGTH = 65536
MAX_CHARACTERS = 4 * 2**30


@contextmanager
def opened(path: Path, mode: str, **options: Any) -> Iterator[IO[Any]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with read_errors(str(path)), opener(path, mode, **options) as file:
        yield file


@contextmanager
def read_errors(origin: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error):
        raise error_in(origin, "the compressed data is cut short or damaged") from None
    except UnicodeDecodeError:
        raise error_in(origin, "not text in UTF-8") from None
    except OSError as error:
        raise error_in(origin, str(error.strerror or error)) from None


def error_in(origin: str, problem: str, number: int = 0) -> InputError:
    """`origin` is a file's name. What was sent in a call has none, and its lines are a spreadsheet's rows."""
    if not number:
        return InputError(f"{origin}: {problem}" if origin else problem)
    return InputError(f"{origin}, line {number}: {problem}" if origin else f"row {number}: {problem}")


def numbered_lines(path: Path, errors: str = "strict") -> Iterator[tuple[int, str]]:
    """Of a file in UTF-8."""

    def blocks() -> Iterator[list[str]]:
        with opened(path, "rt", encoding="utf-8-sig", errors=errors) as file:
            yield from _blocks_of_lines(file, str(path))

    return enumerate(chain.from_iterable(blocks()), 1)


def lines_within_limits(file: IO[str], origin: str) -> Iterator[tuple[int, str]]:
    return enumerate(chain.from_iterable(_blocks_of_lines(file, origin)), 1)


def _blocks_of_lines(file: IO[str], origin: str) -> Iterator[list[str]]:
    """A block is so short that only its last line can be too long."""
    characters = number = 0
    while block := file.read(MAX_LINE_LENGTH // 8):
        block += file.readline(MAX_LINE_LENGTH + 1)
        lines = StringIO(block, newline="").readlines()
        characters += len(block)
        number += len(lines)
        if len(lines[-1]) > MAX_LINE_LENGTH:
            yield lines[:-1]
            raise error_in(origin, f"longer than the limit of {MAX_LINE_LENGTH:,} characters", number)
        if characters > MAX_CHARACTERS:
            raise error_in(origin, f"larger than the limit of {MAX_CHARACTERS // 2**30} GiB of text")
        yield lines


@contextmanager
def at_line(path: Path, number: int) -> Iterator[None]:
    """Says where the input errors within it are."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}, line {number}: {in_one_line(error)}") from None
