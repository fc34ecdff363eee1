"""A blocking call on a thread of its own. A pool's threads would be waited for at exit, even if they hang."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from twisted.internet.defer import Deferred

T = TypeVar("T")


def on_a_thread(reactor: Any, name: str, call: Callable[[], T]) -> Deferred[T]:
    done: Deferred[T] = Deferred()

    def run() -> None:
        try:
            reactor.callFromThread(done.callback, call())
        except Exception as error:
            reactor.callFromThread(done.errback, error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return done
