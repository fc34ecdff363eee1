"""Numbers and moments in the cells of a table."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.validation import quoted
from haizead.workloads.workload import Workload

_UNKNOWN = re.compile(r"-1(?:[.,]0*)?|-|unknown|none|null|#?n/?a|nan|unlimited|partition_limit|invalid", re.IGNORECASE)
# Text that would be taken for a formula, a comment or nothing is written behind an apostrophe.
_NEEDS_APOSTROPHE = re.compile(r"'*(?:[-=+@#`]|n/a$)", re.IGNORECASE)
_SERIAL_DATES = range(36526, 54789)  # the years 2000 to 2049
_offset = values.duration(least=0, most=values.LATEST_TIME)


def is_unknown(cell: str) -> bool:
    return bool(_UNKNOWN.fullmatch(cell))


def is_no_name(cell: str) -> bool:
    """A user may be called Nan, and a project Unknown."""
    return cell.lower() in ("-", "-1", "-1.0", "n/a", "#n/a")


def escaped(text: str) -> str:
    return f"'{text}" if _NEEDS_APOSTROPHE.match(text) else text


def unescaped(cell: str) -> str:
    return cell.removeprefix("'") if _NEEDS_APOSTROPHE.match(cell) else cell


class CellParser:
    """Reads one file's. Its moments are all seconds from its start, or all dates."""

    def __init__(self, path: Path, separator: str) -> None:
        self._path = path
        self._has_decimal_points = separator == ","
        self._may_have_thousands_points = separator in (";", "")  # as spreadsheets of other countries write them
        self.fractions: Collection[str] = ()  # of the row in hand, if a sheet has them as numbers
        self._doubtful = ""  # the first number whose comma was taken to mark thousands
        self._may_be_serial, self._has_fraction = True, False
        self.has_dates: bool | None = None

    def number(self, cell: str, may_be_fraction: bool = False) -> str:
        """With a decimal point, and no marks between thousands. Anything but a number is left as it is."""
        if re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", cell):
            is_whole = cell.endswith(".000") and not self._may_have_thousands_points
            if "." in cell and (self._has_decimal_points or is_whole or cell in self.fractions):
                return cell
            if may_be_fraction or not self._has_decimal_points:
                raise ValueError(f"{quoted(cell)} may have a decimal mark or one between thousands; write it without")
            self._doubtful = self._doubtful or cell
            return cell.replace(",", "")
        if grouped := re.fullmatch(r"([0-9]{1,3}([ ,.'\u00a0\u202f])[0-9]{3}(?:\2[0-9]{3})*)([.,][0-9]{1,2})?", cell):
            cell = cell if cell.startswith("0") else grouped[1].replace(grouped[2], "") + (grouped[3] or "")
        return cell.replace(",", ".") if re.fullmatch(r"[0-9]+,[0-9]+", cell) else cell

    def seconds(self, cell: str) -> int:
        """A fraction is dropped."""
        number = self.number(cell)
        return int(_offset(int(values.decimal(number)) if values.is_number(number) else number))

    def moment(self, cell: str) -> int:
        cell = values.text(cell)
        is_date = bool(re.search(r"[0-9]{4}[-/.][0-9]+[-/.]|[0-9][-/.][0-9]+[-/.][0-9]|[A-Za-z]{3}.*[0-9]{4}", cell))
        if self.has_dates not in (None, is_date):
            raise ValueError(f"{quoted(cell)}: the times of a file are all dates, or all from its start")
        self.has_dates = is_date
        if is_date:
            moment = _date(cell)
            return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
        seconds = self.seconds(cell)
        self._may_be_serial &= seconds in _SERIAL_DATES and values.is_number(self.number(cell))
        self._has_fraction |= bool(re.search("[.,][0-9]*[1-9]", cell))
        return seconds

    def finish(self, workload: Workload) -> None:
        if self._may_be_serial and self._has_fraction:
            raise InputError(
                f"{self._path}: its times look like a spreadsheet's numbers for dates; format them as dates"
            )
        if self._doubtful:
            whole = self._doubtful.replace(",", "")
            workload.warnings.append(
                f"{self._path}: a comma is taken to mark thousands, so {self._doubtful} is {whole}"
            )
        workload.has_dates = bool(self.has_dates)


def _date(cell: str) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(cell.upper())
    from dateutil.parser import parse

    if re.search(r"(?i)(?:UTC|GMT) ?[-+]|[0-9:]{4} ?(?:[AP]M )?(?!UTC|GMT)[A-Z]{3,5}$", cell):
        raise ValueError(f"{quoted(cell)} has a zone that may be misread; write it as 2027-01-05 09:00+02:00")
    is_dotted, is_slashed = (bool(re.match(rf"[0-9]{{1,2}}[{marks}][0-9]", cell)) for marks in (".", "-/"))
    try:
        readings: list[Any] = [parse(cell, dayfirst=order) for order in (is_dotted, is_dotted or is_slashed)]
    except (ValueError, OverflowError):
        raise ValueError(f"{quoted(cell)} is not a date such as 2027-01-05 09:00") from None
    if readings[0] != readings[1]:
        raise ValueError(f"{quoted(cell)} may have its day or its month first; write it as 2027-01-05 09:00")
    moment: datetime = readings[0]
    return moment
