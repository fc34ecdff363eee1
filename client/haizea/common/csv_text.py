"""CSV in which text stays text when a spreadsheet opens it."""

import csv
from collections.abc import Iterable
from typing import TextIO


def write_csv(file: TextIO, rows: Iterable[Iterable[object]]) -> None:
    csv.writer(file).writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" \n").startswith(tuple("=+-@\t\r")) else cell
