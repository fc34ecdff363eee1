"""Where commands write."""

import gzip
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO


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
    target = path if is_special else Path(os.path.realpath(path))  # a link stays one
    draft = path if is_special else target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with opener(draft, "wt", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
        if not is_special:
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        if not is_special:
            draft.unlink(missing_ok=True)
