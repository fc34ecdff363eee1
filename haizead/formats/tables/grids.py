"""A file as rows of cells. There is a grid for each separator that text may have, or for each sheet of a workbook."""

import csv
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from io import BufferedReader, BytesIO
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from haizead.formats.errors import InputError
from haizead.formats.lines import error_in, opened
from haizead.formats.text import decoded_lines
from haizead.formats.validation import quoted, suggestion

ROWS_SEARCHED = 100  # for the header
_LINES_OF_A_HEADER = 20  # whose cells have line breaks
_UNQUOTED = "|", " "  # as sacct separates cells, where a quote is a character like any other
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_SAVE_AS = "save it as .xlsx, or as CSV in UTF-8"


class Record(NamedTuple):
    number: int  # of its first line
    cells: list[str]
    lines: int = 1

    @property
    def end(self) -> int:
        return self.number + self.lines - 1


class Source(NamedTuple):
    origin: str  # for messages
    open: Callable[[], AbstractContextManager[IO[bytes]]]

    @classmethod
    def of_bytes(cls, content: bytes, origin: str = "") -> "Source":
        return cls(origin, lambda: BufferedReader(BytesIO(content)))

    @classmethod
    def of_file(cls, path: Path) -> "Source":
        if path.is_file():
            return cls(str(path), partial(opened, path, "rb"))
        with opened(path, "rb") as pipe:  # it cannot be read twice
            return cls.of_bytes(pipe.read(), str(path))

    def lines(self) -> Iterator[tuple[int, str]]:
        with self.open() as file:
            yield from decoded_lines(file, self.origin)


class Grid(ABC):
    separator = ""  # none in a sheet
    sheet = ""

    @abstractmethod
    def head(self) -> Iterator[Record]:
        """The rows that may be the header. Each is read by itself, so that no title can spoil another."""

    @abstractmethod
    def below(self, line: int) -> Iterator[Record]:
        """Empty rows too."""


def grids_of(source: Source, separators: str, sheet: str | None, most_unpacked_mib: int) -> list[Grid]:
    with source.open() as file:
        start = file.read(4)
        if start == _ZIP:
            from haizead.formats.tables.workbook import read_sheets

            content = start + file.read(most_unpacked_mib * 2**20)
            return _sheets(source, read_sheets(content, source.origin, most_unpacked_mib), sheet)
    if start == _OLD_OFFICE:
        raise error_in(source.origin, f"this is a workbook of Excel 97-2003, or one with a password; {_SAVE_AS}")
    head = [line for _, line in islice(source.lines(), ROWS_SEARCHED + _LINES_OF_A_HEADER)]
    text = "".join(head)
    if 20 * text.count("\0") > len(text):
        raise error_in(source.origin, f"neither a spreadsheet nor text in UTF-8 or marked as UTF-16; {_SAVE_AS}")
    if text.lstrip().lower().startswith(("<html", "<!doctype", "<?xml", "<table")):
        raise error_in(source.origin, f"this is HTML or XML; open it in a spreadsheet, and {_SAVE_AS}")
    return [_Text(source, head, separator) for separator in separators]


def one_sheet(origin: str, with_table: Sequence[Grid]) -> None:
    """Refuses to guess among the sheets that have a table."""
    if len(sheets := [quoted(grid.sheet) for grid in with_table if grid.sheet]) > 1:
        raise error_in(origin, f"the sheets {', '.join(sheets[:10])} each have a table; name one with --sheet")


def note_on_sheets(taken: Grid, grids: Sequence[Grid]) -> list[str]:
    others = [quoted(grid.sheet) for grid in grids if grid.sheet != taken.sheet]
    return [f"the sheet {quoted(taken.sheet)} is read, and not {', '.join(others[:10])}"] if others else []


def _sheets(source: Source, sheets: dict[str, list[list[str]]], chosen: str | None) -> list[Grid]:
    if not sheets:
        raise error_in(source.origin, "the workbook has no cells that are shown")
    if chosen is None:
        return [_Sheet(name, rows) for name, rows in sheets.items()]
    for name, rows in sheets.items():
        if name.strip().casefold() == chosen.strip().casefold():
            return [_Sheet(name, rows)]
    raise error_in(source.origin, f"there is no sheet {quoted(chosen)} with cells; {suggestion(chosen, sheets)}")


class _Sheet(Grid):
    def __init__(self, name: str, rows: list[list[str]]) -> None:
        self.sheet, self._rows = name, rows

    def head(self) -> Iterator[Record]:
        return islice(self.below(0), ROWS_SEARCHED)

    def below(self, line: int) -> Iterator[Record]:
        for number, cells in enumerate(self._rows[line:], line + 1):
            yield Record(number, list(cells))


class _Text(Grid):
    def __init__(self, source: Source, head: list[str], separator: str) -> None:
        self._source, self._head, self.separator = source, head, separator

    def head(self) -> Iterator[Record]:
        for index, line in enumerate(self._head[:ROWS_SEARCHED]):
            try:
                yield next(self._records(iter(self._head[index : index + _LINES_OF_A_HEADER]), index))
            except InputError:
                yield Record(index + 1, self._split(line))

    def below(self, line: int) -> Iterator[Record]:
        return self._records((text for _, text in islice(self._source.lines(), line, None)), line)

    def _records(self, lines: Iterator[str], above: int) -> Iterator[Record]:
        if self.separator in _UNQUOTED:
            for number, line in enumerate(lines, above + 1):
                yield Record(number, self._split(line))
            return
        reader, done = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True), 0
        try:
            for cells in reader:
                if reader.line_num - done > 1 and self._are_whole_rows(cells):
                    raise csv.Error(f"it joins the rows down to line {above + reader.line_num} into one")
                yield Record(above + done + 1, list(map(_tidy, cells)), reader.line_num - done)
                done = reader.line_num
        except csv.Error as error:
            raise error_in(self._source.origin, f"a quote is out of place ({error})", above + done + 1) from None

    def _are_whole_rows(self, cells: list[str]) -> bool:
        """Two stray quotes, such as ditto marks, make one cell of all that lies between them."""
        lines = self.separator.join(cells).split("\n")
        return len(cells) > 1 and all(line.count(self.separator) == len(cells) - 1 for line in lines if line.strip())

    def _split(self, line: str) -> list[str]:
        return [cell.strip().strip('"') for cell in line.split(None if self.separator == " " else self.separator)]


def _tidy(cell: str) -> str:
    """Exports write ="007", so that a spreadsheet keeps the zeros."""
    cell = cell.strip()
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') and cell.count('"') == 2 else cell
