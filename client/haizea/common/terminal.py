"""Tables on a terminal, for both commands."""

from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Spells out what would break a line or drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    for line in table_lines(rows):
        print(indent + line)


def table_lines(rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
