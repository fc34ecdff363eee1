"""Where commands write."""

import gzip
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TextIO

from haizea.common.atomic_files import replacing


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"haizead: {warning}", file=sys.stderr)


@contextmanager
def output(path: Path | None) -> Iterator[TextIO]:
    """The file appears whole or not at all."""
    if not path:
        yield sys.stdout
        return
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    is_special = path.exists() and not path.is_file()
    try:
        with (
            nullcontext(path) if is_special else replacing(Path(os.path.realpath(path))) as draft,  # a link stays one
            opener(draft, "wt", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            yield file
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
