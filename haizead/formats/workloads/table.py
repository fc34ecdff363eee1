"""Rows under a header line, with any usual separator and any title above it."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice, pairwise
from math import isclose
from pathlib import Path
from typing import NamedTuple

from haizead.formats.errors import InputError
from haizead.formats.lines import numbered_lines
from haizead.formats.values import is_number

LINES_SEARCHED = 100  # for the header
_SEPARATORS = "|\t;, "
# sacct does not quote a separator that is in one of these.
_FREE_TEXTS = "constraints", "comment", "admincomment", "systemcomment", "submitline", "workdir", "extra"
_TOO_MANY = "has a cell the separator in it? Quote it, or export with another, as by sacct --parsable2 --delimiter=';'"
_TOTALS = re.compile(r"(?:grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)

Row = dict[str, str]


class Header(NamedTuple):
    line: int  # 0 if the user has named the columns
    separator: str
    labels: list[str]

    @property
    def names(self) -> list[str]:
        return list(map(normalized_name, self.labels))


def normalized_name(label: str) -> str:
    """Without case, punctuation, a remark that it is in seconds or MiB, or the width in sacct's `JobName%30`."""
    return re.sub(r"[\W_]+", "", re.sub(r"%.*|[(\[](?:s|secs?|seconds|mi?b)[)\]]", "", label.lower()))


def find_header(path: Path, known: Collection[str]) -> Header | None:
    """The first line that is mostly known names, or else the one that has most of them."""
    best, most = None, 1
    for number, line in islice(numbered_lines(path), LINES_SEARCHED):
        for separator in () if line.lstrip().startswith(("#", "; ")) else _SEPARATORS:
            header = Header(number, separator, _split(line, separator))
            count = sum(name in known for name in header.names)
            if count > most or (count and not best and len(header.labels) == 1 and separator == ","):
                best, most = header, max(count, 1)
        if best and most > 2:
            break
    return best


def header_for(path: Path, known: Collection[str], columns: Sequence[str], example: str) -> Header:
    found = find_header(path, known)
    if found and (not columns or 2 * sum(name in known for name in found.names) > len(columns) == len(found.labels)):
        return found._replace(labels=list(columns) or found.labels)
    if not columns:
        raise InputError(f"{path}: no line names its columns, so name them all with --columns, as in {example}")
    lines = [line for _, line in islice(numbered_lines(path), LINES_SEARCHED)]
    separator = max(_SEPARATORS, key=lambda each: sum(len(_split(line, each)) == len(columns) for line in lines))
    return Header(0, separator, list(columns))


def rows(path: Path, header: Header, wanted: Collection[str], warnings: list[str]) -> Iterator[tuple[int, Row]]:
    """Each has the `wanted` cells that are not empty, by normalized name."""
    names = header.names
    if repeated := [name for name in wanted if names.count(name) > 1]:
        raise InputError(f"{path}, line {header.line}: the column {repeated[0]} is there twice")
    while not names[-1]:
        names.pop()
    places = [(name, place) for place, name in enumerate(names) if name in wanted]
    for number, cells, is_last in _records_of_data(path, header):
        if _is_of_totals(cells, names) or (is_last and _sums_up(path, header, cells)):
            warnings.append(f"{path}, line {number}: left out, as a row of totals")
            continue
        if len(cells) > len(header.labels):
            _join_spilled_text(cells, header, [place for _, place in places])
        if len(cells) < len(names) or any(map(str.strip, cells[len(header.labels) :])):
            advice = "is the file cut short?" if len(cells) < len(names) else _TOO_MANY
            advice = "export with sacct --parsable2" if header.separator == " " else advice
            raise InputError(f"{path}, line {number}: {len(cells)} cells under {len(names)} columns; {advice}")
        yield number, {name: cell for name, place in places if (cell := cells[place].strip())}


def _join_spilled_text(cells: list[str], header: Header, wanted: list[int]) -> None:
    """In a table of sacct's, unless it matters which of its columns of free text has the separator in it."""
    names = header.names
    is_sure = "submit" in names and cells[-1].strip()  # or else the row may merely end in a separator
    texts = [place for place, name in enumerate(names) if name == "jobname" or (is_sure and name in _FREE_TEXTS)]
    if texts and not any(texts[0] < place < texts[-1] for place in wanted):
        del cells[texts[0] : texts[0] + len(cells) - len(names)]


def _is_of_totals(cells: list[str], names: list[str]) -> bool:
    """A lease may be named Total too, but then it has a time."""
    if not _TOTALS.fullmatch(next(filter(None, map(str.strip, cells)), "")):
        return False
    times = [cell.strip() for name, cell in zip(names, cells, strict=False) if re.match("sub|arriv|start", name)]
    return bool(times) and all(not cell or _TOTALS.fullmatch(cell) for cell in times)


def _sums_up(path: Path, header: Header, last: list[str]) -> bool:
    """Whether the last row has no name of its own, as those above have, and the sums of their numbers."""
    if last[0].strip() and not _TOTALS.fullmatch(last[0].strip()):
        return False
    above = [cells for _, cells, is_last in _records_of_data(path, header) if not is_last] if path.is_file() else []
    numbers = {place: float(cell) for place, cell in enumerate(last) if is_number(cell.strip())}
    if len(above) < 2 or not numbers or not all(cells[0].strip() for cells in above):
        return False
    columns = (
        [cell for cells in above for cell in cells[place : place + 1] if is_number(cell.strip())] for place in numbers
    )
    return all(isclose(sum(map(float, column)), total) for column, total in zip(columns, numbers.values(), strict=True))


def _records_of_data(path: Path, header: Header) -> Iterator[tuple[int, list[str], bool]]:
    """Each with whether it is the last."""
    kept = (
        (number, cells)
        for number, cells in _records(path, header)
        if "".join(cells).strip(" -\t") and not cells[0].lstrip().startswith(("#", "```")) and cells != header.labels
    )
    return ((*record, following is None) for record, following in pairwise(chain(kept, [None])) if record)


def _records(path: Path, header: Header) -> Iterator[tuple[int, list[str]]]:
    lines = islice(numbered_lines(path), header.line, None)
    if header.separator in " |":
        yield from ((number, _split(line, header.separator)) for number, line in lines)
        return
    reader = csv.reader((line for _, line in lines), delimiter=header.separator, skipinitialspace=True, strict=True)
    try:
        yield from ((header.line + reader.line_num, cells) for cells in reader)
    except csv.Error as error:
        raise InputError(f"{path}, line {header.line + reader.line_num}: a quote is out of place ({error})") from None


def _split(line: str, separator: str) -> list[str]:
    return [cell.strip().strip('"') for cell in line.split(None if separator == " " else separator)]
