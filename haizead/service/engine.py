"""Runs the manager on the real clock. Replies and actions wait until what led to them is on disk."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from twisted.internet.defer import Deferred, maybeDeferred
from twisted.python.failure import Failure

from haizea import Fault
from haizead.manager import Manager
from haizead.model.actions import Action
from haizead.model.booking import FOREVER
from haizead.model.lease import Lease
from haizead.model.settings import Settings
from haizead.service.chronicle import Chronicle
from haizead.service.clock import Clock, OffReactor, Timer, after
from haizead.service.committer import Batch, Committer
from haizead.service.driver import Driver
from haizead.service.news import News
from haizead.store.database import Database
from haizead.store.events import Event

LEASES_PER_TURN = 100  # of the queue, before the reactor gets to answer calls
LONGEST_SLEEP_S = 5  # the reactor does not notice a step of the clock while it sleeps
ERROR_SHOWN_FOR_S = 60
CLOCK_TOLERANCE_S = 5

log = logging.getLogger(__name__)


class Engine:
    def __init__(
        self,
        clock: Clock,
        database: Database,
        settings: Settings,
        driver: Driver,
        in_store_thread: OffReactor,
        in_background: OffReactor,
    ) -> None:
        self.clock = clock
        self.settings = settings
        self.driver = driver
        self.in_store_thread = in_store_thread
        self.in_background = in_background
        self.chronicle = Chronicle(notice=0)
        self.news = News(clock)
        self.transitions: Counter[str] = Counter()
        self.failed_actions: Counter[str] = Counter()
        self._failed_at = -ERROR_SHOWN_FOR_S
        self.committer = Committer(self._write, self._saved, self._save_failed)
        self._timer: Timer | None = None
        self._timer_set_for: int | None = None
        self._decided: dict[Action, tuple[int, float]] = {}  # when, on the manager's clock and the reactor's
        self._under_way: set[Action] = set()
        self._stopped = self._clock_is_behind = False
        # While the store fails, plans that it already holds still run, and no new ones are made.
        self.store_is_down = False
        self.database = database
        self.manager = database.restore(settings, self.chronicle.begin)

    @property
    def trouble(self) -> str:
        if self.store_is_down:
            return "the store cannot be written to"
        if self.clock.seconds() < self.manager.now - CLOCK_TOLERANCE_S:
            return "the clock has gone back, and leases stand still"
        is_failing = 0 <= self.clock.seconds() - self._failed_at < ERROR_SHOWN_FOR_S
        return "the scheduler has met an error; see the log" * is_failing

    def start(self) -> None:
        self.driver.start(self)
        self.tell()

    async def stop(self) -> None:
        self._stopped = True
        self.driver.stop()
        self._set_timer(None)
        self.news.tell(is_news=False)
        with suppress(Fault):
            await self.committer.saved()

    def catch_up(self) -> None:
        """Brings the manager to the present. Follow it, and any change made to the manager, with `settle`."""
        now = int(self.clock.seconds())
        behind = self.manager.now - now > CLOCK_TOLERANCE_S
        if behind and not self._clock_is_behind:
            log.warning("The clock has gone back %d s. Leases stand still until it catches up.", self.manager.now - now)
        self._clock_is_behind = behind
        self.manager.advance(now)

    def refresh(self) -> None:
        self.catch_up()
        self.settle()

    def announce(self, kind: str, **details: object) -> None:
        """Logs an event that is not a lease's, and settles."""
        self.committer.add([], [Event(self.manager.now, kind, details)], [])
        self.settle()

    def replace_manager(self, manager: Manager, update_driver: Callable[[], None]) -> None:
        """By one that has the same leases on a changed site."""
        self.manager = manager
        self.database.use_site(manager.site)
        update_driver()

    def settle(self) -> None:
        """Lets the queue move, sends the changes on their way to disk, and sets the timer."""
        manager = self.manager
        try:
            if not self.store_is_down:
                manager.serve_queue(LEASES_PER_TURN)
        finally:
            for complaint in manager.take_complaints():
                log.error("%s", complaint)
            actions = manager.take_actions()
            self._decided |= dict.fromkeys(actions, (manager.now, self.clock.seconds()))
            self.chronicle.touch_those_due(manager)
            changed = manager.take_changes()
            events = self.chronicle.events(changed, manager.now)
            self.committer.add(changed, events, [] if self.store_is_down else actions)
            self._set_timer(manager.now + 1 if self.store_is_down else self._next_wakeup())
            if self.store_is_down:
                self._dispatch(actions)
            else:
                self.committer.commit()

    async def saved(self) -> None:
        """Waits until all that has been settled is on disk. While the store is down, that is only plans that ran."""
        if not self.store_is_down:
            await self.committer.saved()

    async def on_record(self) -> bool:
        with suppress(Fault):
            await self.saved()
            return not self.store_is_down and not self._stopped
        return False

    async def writable(self) -> None:
        """Raises fault 503 if the store is still down."""
        while self.store_is_down:
            self.committer.commit(even_if_empty=True)
            await self.committer.saved()

    async def pause(self) -> None:
        """Gives the reactor a turn in the middle of long work."""
        await after(self.clock, 0)

    def lease(self, lease_id: int) -> Lease | None:
        live = self.manager.leases.get(lease_id)
        return live or self.committer.unsaved_lease(lease_id) or self.database.lease(lease_id)

    def tell(self, event: Callable[[], None] = lambda: None) -> None:
        if self._stopped:
            return
        try:
            try:
                self.catch_up()
            finally:
                event()
                self.settle()
        except Exception:
            log.exception("The scheduler met an error, and goes on in a second")
            self._failed_at = int(self.clock.seconds())
            # The error may have kept the manager in the past, where a timer would fire at once, for ever.
            self._set_timer(max(self.manager.now, int(self.clock.seconds())) + 1)

    def _next_wakeup(self) -> int | None:
        time, warning = self.manager.next_wakeup(), self.chronicle.next_warning()
        return time if warning == FOREVER else warning if time is None else min(time, warning)

    def _on_timer(self) -> None:
        self._timer = self._timer_set_for = None
        self.tell()
        if self.store_is_down:
            self.committer.commit(even_if_empty=True)

    def _set_timer(self, time: int | None) -> None:
        if self._stopped:
            time = None
        if time == self._timer_set_for:
            return
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_set_for = None, time
        if time is not None:
            delay = max(0, time - self.clock.seconds()) if time > self.manager.now else 0
            self._timer = self.clock.callLater(min(delay, LONGEST_SLEEP_S), self._on_timer)

    def _write(self, batch: Batch) -> Deferred[None]:
        def write() -> Deferred[None]:
            snapshot = self.database.snapshot(self.manager, batch.leases.values(), batch.events)
            return self.in_store_thread(partial(self.database.write, snapshot))

        return maybeDeferred(write)

    def _saved(self, batch: Batch) -> None:
        for event in batch.events:
            self._log(event)
        self._dispatch(batch.actions)
        if self.store_is_down:
            log.info("The store works again")
            self.store_is_down = False
            self._set_timer(self.manager.now)
        if batch.events:
            self.news.tell()

    def _save_failed(self, leases: list[Lease], events: list[Event], failure: Failure) -> None:
        if self.store_is_down:
            self.committer.add(leases, events, [])
            return
        log.error("Cannot store changes, so refusing them until that works again: %s", failure.value)
        self.store_is_down = True
        self._decided = {action: self._decided[action] for action in self._under_way}
        health = self.manager.health()
        self.manager = self.database.restore(self.settings, self.chronicle.begin)
        for state, hosts in health.items():
            self.manager.set_health(hosts, state)
        self.tell()

    def _dispatch(self, actions: list[Action]) -> None:
        for action in actions:
            if action not in self._under_way and not self._stopped:
                self._under_way.add(action)
                maybeDeferred(self._perform, action).addBoth(self._concluded, action)

    def _perform(self, action: Action) -> Deferred[None]:
        lease = self.lease(action.lease_id)
        assert lease
        return self.driver.perform(action, lease)

    def _concluded(self, outcome: Failure | None, action: Action) -> None:
        self._under_way.remove(action)
        error = (outcome.getErrorMessage() or repr(outcome.value)) if outcome else ""
        if error:
            self.failed_actions[action.verb] += 1
            log.warning("Lease %d: %s failed: %r", action.lease_id, action.verb, error)
        # An action that takes a few milliseconds is not a second late for happening to cross the turn of one.
        second, moment = self._decided.pop(action, (self.manager.now, self.clock.seconds()))
        now = self.clock.seconds()
        finished = max(second + max(0, int(now - moment)), min(action.until, int(now)))
        self.tell(lambda: self.manager.report(action, error, finished))

    def _log(self, event: Event) -> None:
        details = event.details
        if event.type == "state":
            self.transitions[details["state"]] += 1
            reason = f": {details['reason']!r}" if "reason" in details else ""
            log.info("Lease %d is %s%s", event.lease, details["state"], reason)
        elif event.type == "notice":
            log.info("Lease %d: %r", event.lease, details["reason"])
        elif details.get("by"):
            log.info("%s: %s by %r", details.get("host") or f"Lease {event.lease}", details["what"], details["by"])
