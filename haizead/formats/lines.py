"""Workload files, plain or gzipped, and their lines."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from haizead.formats.errors import InputError, in_one_line

MAX_LINE_LENGTH = 65536
MAX_CHARACTERS = 4 * 2**30


@contextmanager
def opened(path: Path, mode: str, **options: Any) -> Iterator[IO[Any]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, mode, **options) as file:
            yield file
    except (EOFError, zlib.error):
        raise InputError(f"{path}: the compressed data is cut short or damaged") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not text in UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def first_characters(path: Path) -> str:
    with opened(path, "rt", encoding="utf-8-sig") as file:
        return str(file.read(MAX_LINE_LENGTH))


def numbered_lines(path: Path, errors: str = "strict") -> Iterator[tuple[int, str]]:
    characters = 0
    with opened(path, "rt", encoding="utf-8-sig", errors=errors) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH + 1), ""), 1):
            characters += len(line)
            if len(line) > MAX_LINE_LENGTH:
                raise InputError(f"{path}, line {number}: longer than the limit of {MAX_LINE_LENGTH:,} characters")
            if characters > MAX_CHARACTERS:
                raise InputError(f"{path}: larger than the limit of {MAX_CHARACTERS // 2**30} GiB of text")
            yield number, line


@contextmanager
def at_line(path: Path, number: int) -> Iterator[None]:
    """Says where the input errors within it are."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}, line {number}: {in_one_line(error)}") from None
