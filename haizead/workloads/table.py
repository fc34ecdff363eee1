"""A workload's table: its header, with any title above it, and the rows that are leases or jobs."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from math import isclose
from pathlib import Path

from haizead.formats.errors import InputError
from haizead.formats.lines import error_in
from haizead.formats.tables.columns import (
    MOST_COLUMNS,
    Fraction,
    chosen_places,
    is_column_number,
    listed,
    normalized_name,
)
from haizead.formats.tables.grids import Grid, Record, Source, grids_of, note_on_sheets, one_sheet
from haizead.formats.validation import quoted, suggestion
from haizead.formats.values import is_number
from haizead.workloads.cells import CellParser, is_unknown
from haizead.workloads.free_text import join_spilled_text, with_lines_joined
from haizead.workloads.options import Options
from haizead.workloads.workload import Workload

LARGEST_UNPACKED_MIB = 128  # of a workbook
OTHER_RESOURCE = "resources."
_SEPARATORS = "|\t;, "
_TOO_MANY = "has a cell the separator in it? Quote it, or export with another, as by sacct --parsable2 --delimiter=';'"
_TOTALS = re.compile(r"(?:grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)
_UNIT = re.compile(r"[ _(\[/]+(?:in )?(min|mins|minutes|h|hrs?|hours|days|[kmgt]i?b)[)\]]?$", re.IGNORECASE)
_OTHER_UNIT = re.compile(r"[ _(\[/]+(?:in )?(ms|us|ns|millis\w*|micros\w*|bytes|millicores|%)[)\]]?$", re.IGNORECASE)

Row = dict[str, str]


class Table:
    def __init__(self, path: Path, known: Collection[str], options: Options, example: str) -> None:
        self.path = path
        grids = grids_of(Source.of_file(path), _SEPARATORS, options.sheet, LARGEST_UNPACKED_MIB)
        self._grid, self._header = _layout(path, grids, known, options, example)
        self._warnings = [f"{path}: {note}" for note in note_on_sheets(self._grid, grids)]
        self._noted: dict[str, list[int]] = {}
        self.line = self._header.number  # 0 if there is no header, and the user has named the columns
        self.labels = list(options.columns) or self._header.cells
        self.cells = CellParser(path, self._grid.separator)
        self.fields = [_without_unit(label, known) for label in self.labels]  # with the user's choices in their place
        self.chosen = set(map(normalized_name, options.column or {}))
        self._choose(options.column or {}, known)
        self.names = list(map(normalized_name, self.fields))

    def rows(self, wanted: Collection[str], has_names_first: bool = False) -> Iterator[tuple[int, Row]]:
        """Each has the `wanted` cells that are not empty, by normalized name."""
        names = list(self.names)
        if repeated := [name for name in wanted if names.count(name) > 1]:
            advice = f"choose one by its number, as with --column {repeated[0]}={names.index(repeated[0]) + 1}"
            raise self.error(f"the column {repeated[0]} is there twice; {advice}")
        while not names[-1] and not self.labels[len(names) - 1]:
            names.pop()
        places = {name: place for place, name in enumerate(names) if name in wanted}
        units = {name: unit for name, place in places.items() if (unit := self._unit_of(place))}
        for record, following in pairwise(chain(self._records(len(names), has_names_first), [None])):
            assert record is not None
            number, cells = record.number, record.cells
            if _is_of_totals(cells, names) or (following is None and self._sums_up(record)):
                self.note(number, "left out, as a row of totals")
                continue
            if len(cells) != len(names):
                self._fit(record, names, places.values())
            row = {name: cells[place] for name, place in places.items() if cells[place]}
            if self._grid.sheet:
                self.cells.fractions = {cell for cell in row.values() if isinstance(cell, Fraction)}
                row = {name: str(cell) for name, cell in row.items()}
            for name in units.keys() & row.keys():
                row[name] = self._with_unit(row[name], units[name], number)
            yield number, row

    def note(self, line: int, words: str) -> None:
        """All lines with the same words make one warning."""
        self._noted.setdefault(words, []).append(line)

    def error(self, problem: str) -> InputError:
        return error_in(str(self.path), problem, self.line)

    def finish(self, workload: Workload, taken: Mapping[str, str]) -> None:
        """`taken` has the meaning of each column that was read, by its normalized name."""
        self.cells.finish(workload)
        workload.warnings += self._warnings
        for words, lines in self._noted.items():
            others = f" and {len(lines) - 1:,} more" if len(lines) > 1 else ""
            workload.warnings.append(f"{self.path}, line {lines[0]}{others}: {words}")
        columns = [
            label if label.lower() == taken[name] else f"{quoted(label)} as {taken[name]}"
            for name, label in zip(self.names, self.labels, strict=True)
            if name in taken
        ]
        workload.columns.append(f"Columns taken from {self.path}: {', '.join(columns)}.")

    def _choose(self, choices: Mapping[str, str], known: Collection[str]) -> None:
        try:
            places = chosen_places(choices, self.labels)
        except ValueError as error:
            raise self.error(str(error)) from None
        self.fields = ["" if normalized_name(field) in self.chosen else field for field in self.fields]
        for field, place in places.items():
            if normalized_name(field) not in known and not field.startswith(OTHER_RESOURCE):
                raise InputError(f"--column: {quoted(field)} is no field of this table; {suggestion(field, known)}")
            if place is not None:
                if list(places.values()).count(place) > 1:
                    raise InputError(f"--column: {quoted(self.labels[place])} is chosen for two fields")
                self.fields[place] = field

    def _unit_of(self, place: int) -> str:
        label = self.labels[place]
        if label.lower().startswith(OTHER_RESOURCE) or self.fields[place].startswith(OTHER_RESOURCE):
            return ""
        if other := _OTHER_UNIT.search(label):
            raise self.error(f"{quoted(label)} is in {other[1]}; convert it to seconds, MiB or cores")
        return unit[1] if (unit := _UNIT.search(label)) else ""

    def _with_unit(self, cell: str, unit: str, line: int) -> str:
        try:
            number = self.cells.number(cell, may_be_fraction=True)
        except ValueError as error:
            raise error_in(str(self.path), str(error), line) from None
        return number + unit if is_number(number) and not is_unknown(cell) else cell

    def _records(self, width: int, has_names_first: bool) -> Iterator[Record]:
        records = self._grid.below(self._header.end)
        if self._grid.separator.strip(" "):
            records = with_lines_joined(records, self.names[:width], self._header.cells, self.note)
        for record in records:
            cells = record.cells
            if not "".join(cells).strip(" -\t:") or cells == self._header.cells or cells[0].startswith("```"):
                continue
            if cells[0].startswith("#"):
                if len(cells) < (2 if self._grid.sheet else width) or (width == 1 and not has_names_first):
                    continue
                if not (has_names_first and re.match(r"#[0-9]", cells[0])):
                    advice = "; if that is its name, put ' before the #" if has_names_first else ""
                    self.note(record.number, f"left out, as a comment{advice}")
                    continue
                self.note(record.number, "read as a lease whose name begins with #; a comment has a blank after that")
            yield record

    def _fit(self, record: Record, names: list[str], wanted: Collection[int]) -> None:
        cells, separator = record.cells, self._grid.separator
        if self._grid.sheet:
            cells += [""] * (len(names) - len(cells))
        elif len(cells) > len(self.labels):
            join_spilled_text(cells, self.names, wanted)
        if len(cells) < len(names) or any(cells[len(self.labels) :]):
            if separator == " ":
                advice = "export with sacct --parsable2"
            elif len(cells) < len(names):
                advice = "is the file cut short, or has a cell a line break in it?"
            else:
                advice = _TOO_MANY if separator else "a column has no heading"
            raise error_in(str(self.path), f"{len(cells)} cells under {len(names)} columns; {advice}", record.number)

    def _sums_up(self, last: Record) -> bool:
        """Whether the last row has no name of its own, as those above have, and the sums of their numbers."""
        if last.cells[0] and not _TOTALS.fullmatch(last.cells[0]):
            return False
        totals = {place: float(cell) for place, cell in enumerate(last.cells) if is_number(cell)}
        sums, count = dict.fromkeys(totals, 0.0), 0
        for number, cells, _ in self._grid.below(self._header.end):
            if number < last.number and any(cells) and not cells[0].startswith("#"):
                if not cells[0]:
                    return False
                count += 1
                for place in sums:
                    sums[place] += float(cells[place]) if place < len(cells) and is_number(cells[place]) else 0
        return count > 1 and bool(totals) and all(isclose(sums[place], total) for place, total in totals.items())


def has_header(path: Path, known: Collection[str]) -> bool:
    grids = grids_of(Source.of_file(path), _SEPARATORS, None, LARGEST_UNPACKED_MIB)
    return any(_best_row(grid, known) for grid in grids)


def _layout(
    path: Path, grids: Sequence[Grid], known: Collection[str], options: Options, example: str
) -> tuple[Grid, Record]:
    chosen = [heading for heading in (options.column or {}).values() if heading and not is_column_number(heading)]
    headings, columns = {*known, *map(normalized_name, chosen)}, options.columns
    found = [(grid, *best) for grid in grids if (best := _best_row(grid, headings))]
    one_sheet(str(path), [grid for grid, _, _ in found] or grids)
    if found:
        grid, count, header = min(found, key=lambda each: _rank(*each))
        if not columns or 2 * count > len(columns) == len(header.cells):
            return grid, header
    if not columns:
        widest = max((row.cells for grid in grids if grid.separator != " " for row in grid.head()), key=len, default=[])
        first = f" The widest row at its top has {listed(widest)}" if len(widest) > 1 else ""
        raise InputError(
            f"{path}: no line names its columns, so name them all with --columns, as in {example}. "
            f"If it has headings of its own, say what each gives with --column FIELD=HEADING.{first}"
        )
    return max(grids, key=lambda grid: sum(len(row.cells) == len(columns) for row in grid.head())), Record(0, [])


def _rank(grid: Grid, known_names: int, header: Record) -> tuple[int, ...]:
    """The least is the likeliest. Blanks come last, since they also part the words of one heading, as in `job id`."""
    return -min(known_names, 3), header.number, grid.separator == " ", -known_names


def _best_row(grid: Grid, known: Collection[str]) -> tuple[int, Record] | None:
    """The first that has three known names, or else the one that has most, with their number."""
    best = None
    for row in grid.head():
        if not row.cells or _is_comment(row.cells, grid.separator):
            continue
        count = sum(normalized_name(_without_unit(cell, known)) in known for cell in row.cells[:MOST_COLUMNS])
        is_alone = len(row.cells) == 1 and grid.separator in (",", "")
        if count > (best[0] if best else 0) and (count > 1 or is_alone):
            best = count, row
        if count > 2:
            break
    return best


def _is_comment(cells: list[str], separator: str) -> bool:
    """A column of the rows' numbers may be headed # too."""
    return cells[0].startswith(("#", ";")) and (cells[0] != "#" or separator in (" ", "\t"))


def _without_unit(label: str, known: Collection[str]) -> str:
    bare = _UNIT.sub("", label[:200])
    return bare if normalized_name(bare) in known else label


def _is_of_totals(cells: list[str], names: list[str]) -> bool:
    """A lease may be named Total too, but then it has a time."""
    if not _TOTALS.fullmatch(next(filter(None, cells), "")):
        return False
    times = [cell for name, cell in zip(names, cells, strict=False) if re.match("sub|arriv|start", name)]
    return bool(times) and all(not cell or _TOTALS.fullmatch(cell) for cell in times)
