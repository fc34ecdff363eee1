"""Keeps a command from writing over what it reads."""

import os
from collections.abc import Iterable
from pathlib import Path

from haizead.formats.errors import InputError


def refuse_overwriting(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Under whatever name or link. An input may be a file that would be read if it were there."""
    by_identity = {_identity(path): path for path in inputs if path}
    for output in filter(None, outputs):
        is_stream = output.exists() and not output.is_file()  # a terminal is read and written with no harm
        if not is_stream and (source := by_identity.get(_identity(output))):
            what = "is also read" if source == output else f"is the same file as {source}, which is read"
            raise InputError(f"{output}: {what}, so write somewhere else")


def _identity(path: Path) -> tuple[int, int] | str:
    real = os.path.realpath(path)
    try:
        status = Path(real).stat()
    except OSError:
        return real
    return status.st_dev, status.st_ino
