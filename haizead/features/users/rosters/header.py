"""Which row of a roster is its header, if any is."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from haizead.features.users.rosters import words
from haizead.formats.tables.columns import MOST_COLUMNS, is_column_number, normalized_name
from haizead.formats.tables.grids import Grid, Record, one_sheet

NO_HEADER = Record(0, [])
_LOGIN_AND_ADDRESS = re.compile(r"[a-z0-9][^ :@]*@[^ ]+")
_KINDS = words.LOGINS, words.VAGUE, words.ADDRESSES, words.ROLES, words.GIVEN_NAMES, words.OWN_NAMES


class _Candidate(NamedTuple):
    rank: tuple[int, ...]  # the greatest is the likeliest
    grid: Grid
    header: Record


def is_address(cell: str) -> bool:
    return bool(re.fullmatch(r"[^@\s,;|]+@[^@\s,;|]+", cell))


def find_header(grids: Sequence[Grid], choices: Mapping[str, str]) -> tuple[Grid, Record]:
    chosen = {normalized_name(heading) for heading in choices.values() if heading and not is_column_number(heading)}
    found = [each for grid in grids if (each := _candidate(grid, chosen))]
    if any(each.grid.sheet for each in found):
        one_sheet("", [grid for grid in grids if any(each.grid is grid for each in found) or _has_address(grid)])
    if found:
        _, grid, header = max(found, key=lambda each: each.rank)
        return grid, header
    one_sheet("", grids)
    return max(grids, key=lambda grid: (_has_address(grid), sum(map(_width, grid.head())))), NO_HEADER


def _candidate(grid: Grid, chosen: set[str]) -> _Candidate | None:
    rows = [row._replace(cells=row.cells[:MOST_COLUMNS]) for row in grid.head()]
    named = [
        _Candidate((*score, _width(row), -row.number), grid, row)
        for row in rows
        if any(score := _score(row, chosen)) and not _is_person(row, rows)
    ]
    best = max(named, key=lambda each: each.rank, default=None)
    unknown = _above_addresses(rows)
    if unknown and (best is None or (_width(best.header) < _width(unknown) and not best.rank[0])):  # that was a title
        return _Candidate((0, max(1, _score(unknown, chosen)[1]), _width(unknown), -unknown.number), grid, unknown)
    return best


def _score(row: Record, chosen: set[str]) -> tuple[int, int]:
    """How many of the user's headings it has, and how many kinds of ours."""
    if any("@" in cell for cell in row.cells):
        return 0, 0
    names = {normalized_name(cell) for cell in row.cells if not re.search(r"[,;|\t]", cell)}
    kinds = [kind for kind in _KINDS if not names.isdisjoint(kind)]
    is_enough = len(kinds) > 1 or not names.isdisjoint((*words.LOGINS, *words.VAGUE, *words.ADDRESSES))
    return len(names & chosen), len(kinds) if is_enough else 0


def _is_person(row: Record, rows: list[Record]) -> bool:
    """In a list with no header, someone's role may be `student`, or their name `user`."""
    if _score(row, set())[1] != 1:
        return False
    neighbours = [other for other in rows if abs(other.number - row.number) == 1]
    if any(other.number < row.number and _LOGIN_AND_ADDRESS.fullmatch(",".join(other.cells)) for other in neighbours):
        return True
    above = "".join(rows[row.number - 2].cells) if row.number > 1 else ""
    if row.cells in (["student"], ["user"]) and re.fullmatch(r"[a-z0-9._-]+", above):
        return True
    return any(
        normalized_name(cell) == "student" and normalized_name(beside) in words.ROLE_MEANINGS
        for other in neighbours
        for cell, beside in zip(row.cells[1:], other.cells[1:], strict=False)
    )


def _above_addresses(rows: list[Record]) -> Record | None:
    """A header in words that we do not know is the widest row with something else above a column of addresses."""
    with_address = [row for row in rows if any(map(is_address, row.cells))]
    if not with_address:
        return None
    last = with_address[-1]
    place = next(place for place, cell in enumerate(last.cells) if is_address(cell))
    first = next(row for row in with_address if is_address("".join(row.cells[place : place + 1])))
    above = [
        row
        for row in rows[: first.number - 1]
        if _width(row) > 1 and "".join(row.cells[place : place + 1]) and "@" not in "".join(row.cells)
    ]
    header = max(above, key=_width, default=None)
    if header and _width(header) == 2 and place == 1 and re.fullmatch(r"[a-z0-9._-]+", header.cells[0]):
        return header if _score(header, set())[1] else None  # or else it is a login beside a bad address
    return header


def _has_address(grid: Grid) -> bool:
    return any(is_address(cell) for row in grid.head() for cell in row.cells[:MOST_COLUMNS])


def _width(row: Record) -> int:
    return len(row.cells) - row.cells.count("")
