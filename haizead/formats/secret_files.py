"""A secret that the configuration names the file of."""

from pathlib import Path

from haizead.formats.errors import InputError


def read_secret(path: Path, key: str) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").strip()
    except UnicodeError:
        raise InputError(f"{key}: {path}: is not text in UTF-8") from None
    except OSError as error:
        raise InputError(f"{key}: {path}: {error.strerror}") from None
