"""Keeps a lease's heartbeat up, on a thread of its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from haizea._transport import Transport
from haizea.common.faults import HaizeaError
from haizea.common.replies import FINAL_STATES, Lease

BEATS_IN_A_PERIOD = 4  # so that some may be lost
LONGEST_PAUSE_S = 15


@contextmanager
def beating(transport: Transport, lease: Lease, on_beat: Callable[[Lease], object] = lambda _: None) -> Iterator[None]:
    """`on_beat` is given the lease as each heartbeat finds it."""
    is_over, pause = Event(), min(LONGEST_PAUSE_S, lease.get("heartbeat", 0) / BEATS_IN_A_PERIOD)

    def beat() -> None:
        with suppress(HaizeaError):
            now = transport.call("lease.heartbeat", {"id": lease["id"]})
            if not is_over.is_set():
                on_beat(now)
            if now["state"] in FINAL_STATES:
                is_over.set()

    def keep_beating() -> None:
        while not is_over.wait(pause):
            Thread(target=beat, daemon=True).start()  # one that hangs must not hold up the next

    if pause:
        Thread(target=keep_beating, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()
