"""A roster in a call."""

from base64 import b64decode
from collections.abc import Mapping
from typing import Any

from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.rosters.layout import FIELDS
from haizead.formats.rosters.reading import Roster, read_roster
from haizead.formats.validation import record, taking


@taking("string", description="CSV")
def _text(value: object) -> bytes:
    if not isinstance(value, str):
        raise ValueError("must be the text of a table")
    return value.encode(errors="surrogatepass")


@taking("string", description="A CSV or .xlsx file in base64, which may be gzipped first")
def _file(value: object) -> bytes:
    if isinstance(value, str):
        try:
            return b64decode("".join(value.split()), validate=True)
        except ValueError:
            pass
    raise ValueError("must be a string with the file's bytes in base64")


ROSTER_FIELDS = {
    "roster": _text,
    "file": _file,
    "columns": record(dict.fromkeys(FIELDS, values.text)),
    "sheet": values.word,
}


def roster_in(fields: Mapping[str, Any]) -> Roster:
    if ("roster" in fields) == ("file" in fields):
        raise InputError("roster: is required, or else file, and not both")
    content = fields["roster"] if "roster" in fields else fields["file"]
    return read_roster(content, fields.get("columns", {}), fields.get("sheet"))
