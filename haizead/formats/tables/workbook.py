"""The cells of an .xlsx workbook, as text."""

import re
import warnings
from collections.abc import Iterator
from datetime import date, time, timedelta
from io import BytesIO
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook

from haizead.formats.errors import InputError
from haizead.formats.lines import error_in
from haizead.formats.tables.columns import Fraction

CELLS_A_MIB = 2**16  # empty ones take no room in the file, and still take time
UNCOMPUTED = "#UNCOMPUTED!"  # a formula that no spreadsheet has worked out

warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions, which are not read


def read_sheets(content: bytes, origin: str, most_unpacked_mib: int) -> dict[str, list[list[str]]]:
    """Those that are shown and not empty. A row ends with its last cell that is not empty."""
    most_bytes, cells_left = most_unpacked_mib * 2**20, most_unpacked_mib * CELLS_A_MIB
    too_large = error_in(
        origin,
        f"a workbook unpacks to at most {most_unpacked_mib} MiB and {cells_left:,} cells, empty ones included; "
        "copy the table to a new one, or save it as CSV",
    )
    sheets: dict[str, list[list[str]]] = {}
    try:
        if len(content) > most_bytes or _unpacked_size(content) > most_bytes:
            raise too_large
        for name, row in _rows(content):
            cells_left -= len(row) + 1
            if cells_left < 0:
                raise too_large
            while row and not row[-1]:
                row.pop()
            sheets.setdefault(name, []).append(row)
    except InputError:
        raise
    except Exception:  # openpyxl lets through whatever a damaged part causes
        raise error_in(origin, "this is no .xlsx workbook, or is damaged; save it as .xlsx, or as CSV") from None
    return {name: rows for name, rows in sheets.items() if any(rows)}


def _unpacked_size(content: bytes) -> int:
    """No part is read past the size that it declares."""
    with ZipFile(BytesIO(content)) as archive:
        return sum(part.file_size for part in archive.infolist())


def _rows(content: bytes) -> Iterator[tuple[str, list[str]]]:
    results = None
    for sheet in load_workbook(BytesIO(content), read_only=True, keep_links=False).worksheets:
        if sheet.sheet_state != "visible":
            continue
        computed = None  # openpyxl gives either formulas or their results, so a sheet with formulas is read twice
        for number, cells in enumerate(_cells_of(sheet, 1), 1):
            if computed is None and any(cell.data_type == "f" for cell in cells):
                results = results or load_workbook(BytesIO(content), read_only=True, keep_links=False, data_only=True)
                computed = _cells_of(results[sheet.title], number)
            shown = cells if computed is None else next(computed)
            yield sheet.title, [_text_of(*pair) for pair in zip(cells, shown, strict=True)]


def _cells_of(sheet: Any, first_row: int) -> Iterator[Any]:
    sheet.reset_dimensions()  # some programs declare fewer rows than they write
    yield from sheet.iter_rows(min_row=first_row)


def _text_of(written: Any, shown: Any) -> str:
    value = shown.value
    if value is None:
        return UNCOMPUTED if written.data_type == "f" and shown.data_type == "n" else ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{round(value.total_seconds())}s"
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        digits = len(shown.number_format) if re.fullmatch("0+", shown.number_format) else 0
        return str(int(value)).zfill(digits)
    if isinstance(value, float):
        return Fraction(f"{value:.15g}")  # all that a spreadsheet shows
    return str(value).strip()
