"""A list of people, as a spreadsheet or a course platform saves it."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO
from itertools import islice
from typing import NamedTuple

from haizead.formats import people
from haizead.formats.errors import InputError
from haizead.formats.validation import MOST_PROBLEMS, validate
from haizead.formats.workloads.table import normalized_name

MOST_ROWS, MOST_COLUMNS = 10_000, 200
ROWS_SEARCHED = 20  # for the header
_SEPARATORS = ",;\t"
_VAGUE = "name", "names", "student", "students"  # taken only for want of a better one, as they often hold full names
# The likeliest first.
_COLUMNS = {
    "name": ("username", "user", "login", "loginid", "loginname", "sisloginid", "netid", "userid", "uid", *_VAGUE),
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
    above_people = _end_of_header(text, separator, header_row)
    entries: dict[str, RosterEntry] = {}
    problems = []
    for row, cells in _rows(text, separator):
        try:
            if row > above_people and any(cells):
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
    candidates = []
    for separator in _SEPARATORS:
        with suppress(InputError):
            for row, cells in islice(_rows(text, separator), ROWS_SEARCHED):
                labels = [normalized_name(cell[:100]) for cell in cells[:MOST_COLUMNS]]
                found = {
                    field: next((labels.index(each) for each in known if each in labels), -1)
                    for field, known in _COLUMNS.items()
                }
                if max(found["name"], found["email"]) >= 0 and "@" not in "".join(cells):
                    candidates.append((row, separator, {field: place for field, place in found.items() if place >= 0}))
    if candidates:
        return max(candidates, key=lambda each: (len(each[2]), -each[0]))
    return 0, max(_SEPARATORS, key=text[:10_000].count), {"name": 0, "email": 1}


def _end_of_header(text: str, separator: str, header_row: int) -> int:
    """A Canvas gradebook has a row of points below its header, and perhaps one with no name above that."""
    for row, cells in islice(_rows(text, separator), header_row, header_row + 2):
        if cells and cells[0]:
            return row if cells[0].lower() == "points possible" else header_row
    return header_row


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
