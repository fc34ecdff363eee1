"""What systemd expects of a service: notifications, a watchdog, and priorities in the journal."""

import logging
import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any

_PRIORITIES = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4, logging.INFO: 6}


class Notifier:
    """Does nothing outside systemd."""

    def __init__(self) -> None:
        # Taken out of the environment, so that a hook cannot speak for the daemon.
        address, self._watchdog_us = os.environ.pop("NOTIFY_SOCKET", ""), os.environ.pop("WATCHDOG_USEC", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address

    def send(self, *lines: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, self._address)

    def keep_watchdog_fed(self, reactor: Any) -> None:
        """The reactor sends the sign of life, but its timers follow the wall clock, which may be set back."""

        def prompt() -> None:
            while True:
                reactor.callFromThread(self.send, "WATCHDOG=1")
                time.sleep(int(self._watchdog_us) / 1e6 / 3)

        if self._address and self._watchdog_us.isdigit():
            threading.Thread(target=prompt, name="watchdog", daemon=True).start()


class JournalFormatter(logging.Formatter):
    """The journal adds the time, and takes a priority from the start of each line."""

    def format(self, record: logging.LogRecord) -> str:
        priority = _PRIORITIES.get(record.levelno, 7)
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


def logs_to_journal() -> bool:
    stream = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
