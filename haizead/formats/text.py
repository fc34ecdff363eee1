"""Files of text in UTF-8 or UTF-16. Bytes that are neither matter only where they are used."""

from collections.abc import Iterator
from io import TextIOWrapper
from pathlib import Path
from typing import IO, Any

import webencodings

from haizead.formats.lines import MAX_LINE_LENGTH, lines_within_limits, opened

UNDECODED = "\ufffd"  # stands for such bytes
NOT_UNICODE = "not text in UTF-8 or UTF-16; save the file in one of those"
_BYTE_ORDER_MARK = "\ufeff"


def _as_text(file: Any) -> IO[str]:
    _, encoding = webencodings.decode(file.peek(3)[:3], "utf-8")
    return TextIOWrapper(file, encoding.codec_info.name, errors="replace")


def first_characters(path: Path, count: int = MAX_LINE_LENGTH) -> str:
    with opened(path, "rb") as file, _as_text(file) as text:
        return text.read(count).removeprefix(_BYTE_ORDER_MARK)


def text_lines(path: Path) -> Iterator[tuple[int, str]]:
    with opened(path, "rb") as file:
        yield from decoded_lines(file, str(path))


def decoded_lines(file: IO[bytes], origin: str) -> Iterator[tuple[int, str]]:
    with _as_text(file) as text:
        for number, line in lines_within_limits(text, origin):
            yield number, line.removeprefix(_BYTE_ORDER_MARK)  # each of several files that were joined has one
