"""A VM's console as a page shows it: the daemon emulates the terminal, and sends the rows that have changed."""

import json
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

import pyte
from twisted.internet.defer import Deferred
from wsproto.connection import Connection
from wsproto.events import TextMessage

from haizead.features.machines.relay import Relay

COLUMNS, ROWS = 80, 24  # as a serial console is taken to have
MOST_IN_A_CELL = 8  # characters, for a letter and its accents
MOST_SAVED_CURSORS = 8
BYTES_BETWEEN_RESETS = 2**18

# Each is a short step. The emulator raises at some escapes that it does not know, and then only that one is lost.
_PIECE = re.compile(rb"\x1b\[[0-?]{0,64}[ -/]?[@-~]|[^\x1b]{1,128}|\x1b")
_APPLICATION_KEYS = 1 << 5  # the private mode 1, as the emulator keeps it


class Terminal(pyte.Screen):
    """Whatever a guest prints, its memory stays bounded."""

    def __init__(self, answer: Callable[[bytes], None]) -> None:
        super().__init__(COLUMNS, ROWS)
        self._answer = answer
        self._stream, self._bytes_fed = pyte.ByteStream(self), 0

    def write_process_input(self, data: str) -> None:
        self._answer(data.encode())

    def steps_of_showing(self, data: bytes) -> Iterator[None]:
        for match in _PIECE.finditer(data):
            if self._bytes_fed > BYTES_BETWEEN_RESETS:  # an escape that never ends is kept whole
                self._stream, self._bytes_fed, self.mode = pyte.ByteStream(self), 0, self.mode & _KNOWN_MODES
            self._bytes_fed += len(match[0])
            with suppress(Exception):
                self._stream.feed(match[0])
            del self.savepoints[:-MOST_SAVED_CURSORS]
            yield

    def take_changes(self) -> dict[str, Any]:
        """Each row is runs of [text, style], in which the style is words such as "fg-red bold"."""
        rows = {row: self._runs(row) for row in self.dirty | {self.cursor.y} if row < ROWS}
        self.dirty = {self.cursor.y}  # since the cursor may leave it
        return {"rows": rows, "application_keys": _APPLICATION_KEYS in self.mode}

    def _runs(self, row: int) -> list[tuple[str, str]]:
        line, cursor = self.buffer[row], self.cursor
        for column in [column for column, cell in line.items() if len(cell.data) > MOST_IN_A_CELL]:
            line[column] = line[column]._replace(data=line[column].data[:MOST_IN_A_CELL])
        at = min(cursor.x, COLUMNS - 1) if cursor.y == row and not cursor.hidden else None
        runs = groupby(range(COLUMNS), key=lambda column: _style_of(line[column], column == at))
        return [("".join(line[column].data for column in columns), style) for style, columns in runs]


_KNOWN_MODES = {_APPLICATION_KEYS, *(mode for mode in vars(pyte.modes).values() if isinstance(mode, int))}


def _style_of(cell: pyte.screens.Char, has_cursor: bool) -> str:
    colours = (f"{side}-{name.removeprefix('bright')}" for side, name in (("fg", cell.fg), ("bg", cell.bg)))
    looks = {"bold": cell.bold, "underline": cell.underscore, "reverse": cell.reverse, "cursor": has_cursor}
    return " ".join([*(each for each in colours if not each.endswith("default")), *filter(looks.get, looks)])


class ScreenRelay(Relay):
    """The VM is not read while its output is being drawn."""

    def __init__(self, websocket: Connection, in_slices: Callable[[Iterable[None]], Awaitable[object]]) -> None:
        super().__init__(websocket, in_slices)
        self._terminal = Terminal(self._answer)

    def begin(self, client: Any) -> None:
        super().begin(client)
        self._send_changes()

    def dataReceived(self, data: bytes) -> None:
        Deferred.fromCoroutine(self._show(data))

    async def _show(self, data: bytes) -> None:
        self._from_vm.close("drawing")
        await self._in_slices(self._terminal.steps_of_showing(data))
        if not self.has_ended:
            self._send_changes()
            self._from_vm.open("drawing")

    def _send_changes(self) -> None:
        self._send(TextMessage(json.dumps(self._terminal.take_changes())))

    def _answer(self, data: bytes) -> None:
        if "full" not in self._from_client.reasons:  # else the answers would pile up
            self.transport.write(data)
