"""sacct quotes nothing, so a column of free text may have the separator or a line break in it."""

import re
from collections.abc import Callable, Collection, Iterator

from haizead.formats.tables.grids import Record

_FREE_TEXTS = "jobname", "constraints", "comment", "admincomment", "systemcomment", "submitline", "workdir", "extra"
_JOB_ID = re.compile(r"[0-9]+(?:[_+.]\S*)?")


def join_spilled_text(cells: list[str], names: list[str], wanted: Collection[int]) -> None:
    """Unless it matters which of the columns of free text has the separator in it."""
    is_sure = "submit" in names and cells[-1]  # or else the row may merely end in a separator
    texts = [place for place, name in enumerate(names) if name == "jobname" or (is_sure and name in _FREE_TEXTS)]
    if texts and not any(texts[0] < place < texts[-1] for place in wanted):
        del cells[texts[0] : texts[0] + len(cells) - len(names)]


def with_lines_joined(
    records: Iterator[Record], names: list[str], header: list[str], note: Callable[[int, str], None]
) -> Iterator[Record]:
    """A line that does not begin with a job's id goes on with the free text in which the line above it ends."""
    if "submit" not in names or names[0] not in ("jobid", "jobidraw") or set(names).isdisjoint(_FREE_TEXTS):
        yield from records
        return
    above = None
    for record in records:
        cells = record.cells
        if not any(cells):
            continue
        begins_a_row = cells == header or (len(cells) > 1 and _JOB_ID.fullmatch(cells[0]))
        if above and not begins_a_row and _goes_on(above.cells, cells, names):
            above.cells.extend(cells[1:])
            note(record.number, "read as the rest of a cell with a line break in it")
            continue
        if above:
            yield above
        above = record
    if above:
        yield above


def _goes_on(above: list[str], cells: list[str], names: list[str]) -> bool:
    if len(above) < len(names):
        return names[len(above) - 1] in _FREE_TEXTS
    return names[-1] in _FREE_TEXTS and len(cells) < len(names)
