"""A list of people, as a spreadsheet or a course platform saves it."""

import csv
from collections.abc import Iterator
from io import StringIO
from itertools import islice, product
from typing import NamedTuple

from haizead.formats import people
from haizead.formats.errors import InputError
from haizead.formats.validation import MOST_PROBLEMS, validate
from haizead.formats.workloads.table import normalized_name

MOST_ROWS = 10_000
ROWS_SEARCHED = 20  # for the header
_SEPARATORS = ",;\t"
# The likeliest first. A column "name" is taken only for want of a better one, since it often holds full names.
_COLUMNS = {
    "name": ("username", "user", "login", "loginid", "loginname", "sisloginid", "netid", "userid", "uid", "name"),
    "email": ("email", "emailaddress", "mail", "mailaddress"),
    "role": ("role",),
}
_CHECKS = {"name": people.user_name, "email": people.mail_address, "role": people.role_word}


class RosterEntry(NamedTuple):
    row: int  # as a spreadsheet numbers it
    name: str
    email: str | None = None
    role: str | None = None


def read_roster(text: str) -> list[RosterEntry]:
    """With no header, a row is a name and perhaps an address. With no column of names, the addresses are the names."""
    header_row, separator, places = _layout(text)
    entries: dict[str, RosterEntry] = {}
    problems = []
    for row, cells in _rows(text, separator):
        try:
            if row > header_row and any(cells):
                entry = _entry(row, cells, places, has_header=bool(header_row))
                if (first := entries.setdefault(entry.name, entry))[1:] != entry[1:]:
                    raise InputError(f"row {row}: {entry.name} is in row {first.row} too, with other details")
        except InputError as error:
            problems.append(str(error))
        if len(problems) == MOST_PROBLEMS:
            break
        if len(entries) > MOST_ROWS:
            raise InputError(f"row {row}: a roster has at most {MOST_ROWS:,} people")
    if problems or not entries:
        raise InputError("\n".join(problems) or "it names nobody")
    return list(entries.values())


def _layout(text: str) -> tuple[int, str, dict[str, int]]:
    """The header's row or 0, the separator, and the place of each column."""
    lines = list(islice(text.splitlines(), ROWS_SEARCHED))
    candidates = []
    for (row, line), separator in product(enumerate(lines, 1), _SEPARATORS):
        labels = list(map(normalized_name, next(csv.reader([line[:10_000]], delimiter=separator), ())))
        found = {field: [labels.index(each) for each in known if each in labels] for field, known in _COLUMNS.items()}
        if (found["name"] or found["email"]) and "@" not in line:
            candidates.append((row, separator, {field: places[0] for field, places in found.items() if places}))
    if candidates:
        return max(candidates, key=lambda each: len(each[2]))
    return 0, max(_SEPARATORS, key="".join(lines).count), {"name": 0, "email": 1}


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    row = 0
    try:
        for row, cells in enumerate(csv.reader(StringIO(text, newline=None), delimiter=separator, strict=True), 1):
            yield row, [cell.strip() for cell in cells]
    except csv.Error:
        raise InputError(f"row {row + 1}: a quote is out of place") from None


def _entry(row: int, cells: list[str], places: dict[str, int], has_header: bool) -> RosterEntry:
    given = {field: cells[place] for field, place in places.items() if place < len(cells) and cells[place]}
    if "name" not in places:
        given["name"] = given.get("email", "")
    if not given.get("name"):
        raise InputError(f"row {row}: it has no user name")
    try:
        fields = {field: validate(_CHECKS[field], cell, f"row {row}: {field}") for field, cell in given.items()}
    except InputError as error:
        is_full_name = " " in given["name"] or not has_header
        raise InputError(f"{error}" + ". Put logins in a column headed username" * is_full_name) from None
    if not has_header and "@" in fields["name"]:
        fields.setdefault("email", validate(people.mail_address, given["name"], f"row {row}: name"))
    return RosterEntry(row, **fields)
