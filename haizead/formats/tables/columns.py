"""Headings, and the columns that the user chooses by them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from haizead.formats.text import NOT_UNICODE, UNDECODED
from haizead.formats.validation import quoted

MOST_COLUMNS = 1000  # that are looked at for a heading
_LONGEST_HEADING = 200
_REMARK = re.compile(r"%.*|[(\[](?:s|secs?|seconds|mi?b)[)\]]")
_SPREADSHEET_ERROR = re.compile(r"#(?:DIV/0|NULL|NUM|REF|VALUE|SPILL|UNCOMPUTED)!|#NAME\?")


class Fraction(str):
    """A sheet's cell that is a number, so that its point is surely a decimal one."""


def normalized_name(label: str) -> str:
    """Without case, accents, punctuation, a remark that it is in seconds or MiB, or the width in `JobName%30`."""
    plain = unicodedata.normalize("NFKD", label[:_LONGEST_HEADING]).casefold()
    return re.sub(r"[\W_]+", "", _REMARK.sub("", plain))


def place_of(heading: str, labels: Sequence[str]) -> int | None:
    """Of the column that has this heading or, failing that, this number. Raises ValueError if several have it."""
    places = [place for place, label in enumerate(labels) if label == heading]
    if not places and (name := normalized_name(heading)):
        places = [place for place, label in enumerate(labels[:MOST_COLUMNS]) if normalized_name(label) == name]
    if len(places) > 1:
        numbers = " and ".join(str(place + 1) for place in places[:10])
        raise ValueError(f"the columns {numbers} are headed {quoted(heading)}; choose one by its number")
    if places:
        return places[0]
    return int(heading) - 1 if is_column_number(heading) and int(heading) <= len(labels) else None


def chosen_places(choices: Mapping[str, str], labels: Sequence[str]) -> dict[str, int | None]:
    """None for a field whose heading is empty, which means that no column gives it. Raises ValueError."""
    places: dict[str, int | None] = {}
    for field, heading in choices.items():
        places[field] = place_of(heading, labels) if heading else None
        if heading and places[field] is None:
            raise ValueError(f"there is no column {quoted(heading)} for the {field}; there are {listed(labels)}")
    return places


def is_column_number(heading: str) -> bool:
    return bool(re.fullmatch(r"[1-9][0-9]{0,3}", heading))


def listed(labels: Sequence[str]) -> str:
    shown = [quoted(label) for label in labels if label]
    return ", ".join(shown[:20]) + (" and more" if len(shown) > 20 else "")


def require_readable(cell: str) -> None:
    """Of a cell that is used. Raises ValueError."""
    if UNDECODED in cell:
        raise ValueError(f"{quoted(cell)} is {NOT_UNICODE}")
    if cell.startswith("#") and _SPREADSHEET_ERROR.fullmatch(cell):
        raise ValueError(f"its formula has no value, but {cell}; open the file in a spreadsheet, mend it and save it")
