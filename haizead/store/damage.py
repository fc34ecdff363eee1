"""Looks a database's files over before they are opened for writing.

SQLite takes an empty or missing file for a new database, and deletes the write-ahead log that it finds beside it.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

_SMALLEST_PAGE = 512
_LOG_HEADER, _FRAME_HEADER = 32, 24  # bytes; a frame begins with the number of its page


def damage_to(path: Path) -> str:
    """What is wrong, if anything is. No database at all is not wrong."""
    log, index = Path(f"{path}-wal"), Path(f"{path}-shm")
    # SQLite makes the log before its index, and deletes it after.
    has_log, has_index = log.exists(), index.exists()
    if not path.exists():
        return "is missing, though its write-ahead log is there" if has_log or has_index else ""
    if has_index and not has_log and not log.exists():
        return f"its write-ahead log {log.name} is missing, and the latest changes with it"
    if (size := path.stat().st_size) < _SMALLEST_PAGE:
        return f"is cut short, to {size} bytes"
    way = f"readonly_shm={int(has_index)}" if has_log else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&{way}", uri=True)) as connection:
            verdict = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
            page_size = connection.execute("PRAGMA page_size").fetchone()[0]
    except sqlite3.OperationalError:
        raise  # such as a file that we may not read
    except sqlite3.DatabaseError as error:
        return f"is damaged: {error}"
    # SQLite reads the lost end of a page as zeros. A checkpoint that was cut off leaves that too, but not for good.
    if size % page_size and not (has_log and size // page_size + 1 in _pages_in(log, page_size)):
        return f"is cut short, to {size:,} bytes"
    return "" if verdict == "ok" else f"is damaged: {verdict.splitlines()[-1]}"


def _pages_in(log: Path, page_size: int) -> set[int]:
    frames = log.read_bytes()
    return {int.from_bytes(frames[at : at + 4]) for at in range(_LOG_HEADER, len(frames), _FRAME_HEADER + page_size)}
