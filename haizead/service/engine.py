"""Runs the manager on the real clock. Replies and actions wait until what led to them is on disk."""

import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial

from twisted.internet.defer import Deferred, maybeDeferred
from twisted.python.failure import Failure

from haizea import Fault
from haizead.model.actions import Action
from haizead.model.lease import Lease
from haizead.model.settings import Settings
from haizead.model.states import FINAL
from haizead.model.usage import Totals, uses_of, within
from haizead.service.clock import Clock, Timer, after
from haizead.service.committer import Batch, Committer
from haizead.service.driver import Driver
from haizead.store.database import Database

LEASES_PER_TURN = 100  # of the queue, before the reactor gets to answer calls
LONGEST_SLEEP_S = 3600  # epoll takes no longer time-out than about 24 days
CLOCK_TOLERANCE_S = 5

log = logging.getLogger(__name__)


class Engine:
    def __init__(
        self,
        clock: Clock,
        database: Database,
        settings: Settings,
        driver: Driver,
        off_reactor: Callable[[Callable[[], None]], Deferred[None]],
    ) -> None:
        self._clock = clock
        self.settings = settings
        self.driver = driver
        self._off_reactor = off_reactor
        self._committer = Committer(self._write, self._saved, self._save_failed)
        self._timer: Timer | None = None
        self._timer_set_for: int | None = None
        self._decided: dict[Action, tuple[int, float]] = {}  # when, on the manager's clock and the reactor's
        self._under_way: set[Action] = set()
        self._logged: dict[int, str] = {}
        self._stopped = self._clock_is_behind = False
        # While the store fails, plans that it already holds still run, and no new ones are made.
        self._store_is_down = False
        self.database = database
        self.manager = database.restore(settings)

    def start(self) -> None:
        self.driver.start(self)
        self.tell()

    async def stop(self) -> None:
        self._stopped = True
        self.driver.stop()
        self._set_timer(None)
        with suppress(Fault):
            await self._committer.saved()

    def catch_up(self) -> None:
        """Brings the manager to the present. Follow it, and any change made to the manager, with `settle`."""
        now = int(self._clock.seconds())
        behind = self.manager.now - now > CLOCK_TOLERANCE_S
        if behind and not self._clock_is_behind:
            log.warning("The clock has gone back %d s. Leases stand still until it catches up.", self.manager.now - now)
        self._clock_is_behind = behind
        self.manager.advance(now)

    def refresh(self) -> None:
        self.catch_up()
        self.settle()

    def settle(self, even_if_no_lease_changed: bool = False) -> None:
        """Lets the queue move, sends the changes on their way to disk, and sets the timer."""
        manager = self.manager
        try:
            if not self._store_is_down:
                manager.serve_queue(LEASES_PER_TURN)
        finally:
            for complaint in manager.take_complaints():
                log.error("%s", complaint)
            actions = manager.take_actions()
            self._decided |= dict.fromkeys(actions, (manager.now, self._clock.seconds()))
            self._committer.add(manager.take_changes(), [] if self._store_is_down else actions)
            self._set_timer(manager.now + 1 if self._store_is_down else manager.next_wakeup())
            if self._store_is_down:
                self._dispatch(actions)
            else:
                self._committer.commit(even_if_no_lease_changed)

    async def saved(self) -> None:
        """Waits until all that has been settled is on disk. While the store is down, that is only plans that ran."""
        if not self._store_is_down:
            await self._committer.saved()

    async def on_record(self) -> bool:
        with suppress(Fault):
            await self.saved()
            return not self._store_is_down and not self._stopped
        return False

    async def writable(self) -> None:
        """Raises fault 503 if the store is still down."""
        while self._store_is_down:
            self._committer.commit(even_if_empty=True)
            await self._committer.saved()

    async def pause(self) -> None:
        """Gives the reactor a turn in the middle of long work."""
        await after(self._clock, 0)

    def lease(self, lease_id: int) -> Lease | None:
        live = self.manager.leases.get(lease_id)
        return live or self._committer.unsaved_lease(lease_id) or self.database.lease(lease_id)

    def page(self, state: str | None, project: str | None, after: int, limit: int) -> list[Lease]:
        """While the store is down, the leases that have moved on since are shown as they are now."""
        unsaved = self._committer.unsaved_leases() if self._store_is_down else {}
        stored = self.database.page(state, project, after, limit + len(unsaved))
        leases = [lease for lease in stored if lease.id not in unsaved] + [
            lease
            for lease in unsaved.values()
            if lease.id > after
            and project in (None, lease.request.project)
            and (state in ("all", lease.state) if state else lease.state not in FINAL)
        ]
        return sorted(leases, key=lambda lease: lease.id)[:limit]

    async def usage(self, start: int, end: int) -> list[tuple[str, Totals]]:
        """Leases may settle while the store is read, so those counted from memory are left out there."""
        manager, stored = self.manager, list[tuple[str, Totals]]()
        live = manager.leases | self._committer.unsaved_leases()
        uses = [use for lease in live.values() for use in uses_of(lease, manager.site, manager.now)]
        await self._off_reactor(lambda: stored.extend(self.database.usage(start, end, {use.lease for use in uses})))
        return stored + [(use.project, within(use, start, end)) for use in uses]

    def lease_for(self, request_id: str) -> Lease | None:
        lease_id = self._committer.unsaved_id_for(request_id) or self.database.lease_id_for(request_id)
        return self.lease(lease_id) if lease_id else None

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
            # The error may have kept the manager in the past, where a timer would fire at once, for ever.
            self._set_timer(max(self.manager.now, int(self._clock.seconds())) + 1)

    def _on_timer(self) -> None:
        self._timer = self._timer_set_for = None
        self.tell()
        if self._store_is_down:
            self._committer.commit(even_if_empty=True)

    def _set_timer(self, time: int | None) -> None:
        if self._stopped:
            time = None
        if time == self._timer_set_for:
            return
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_set_for = None, time
        if time is not None:
            delay = max(0, time - self._clock.seconds()) if time > self.manager.now else 0
            self._timer = self._clock.callLater(min(delay, LONGEST_SLEEP_S), self._on_timer)

    def _write(self, leases: Collection[Lease]) -> Deferred[None]:
        def write() -> Deferred[None]:
            return self._off_reactor(partial(self.database.write, self.database.snapshot(self.manager, leases)))

        return maybeDeferred(write)

    def _saved(self, batch: Batch) -> None:
        for lease in batch.leases.values():
            self._log_state(lease)
        self._dispatch(batch.actions)
        if self._store_is_down:
            log.info("The store works again")
            self._store_is_down = False
            self._set_timer(self.manager.now)

    def _save_failed(self, leases: list[Lease], failure: Failure) -> None:
        if self._store_is_down:
            self._committer.add(leases, [])
            return
        log.error("Cannot store changes, so refusing them until that works again: %s", failure.value)
        self._store_is_down = True
        self._decided = {action: self._decided[action] for action in self._under_way}
        health = self.manager.health()
        self.manager = self.database.restore(self.settings)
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
            log.warning("Lease %d: %s failed: %r", action.lease_id, action.verb, error)
        # An action that takes a few milliseconds is not a second late for happening to cross the turn of one.
        second, moment = self._decided.pop(action, (self.manager.now, self._clock.seconds()))
        now = self._clock.seconds()
        finished = max(second + max(0, int(now - moment)), min(action.until, int(now)))
        self.tell(lambda: self.manager.report(action, error, finished))

    def _log_state(self, lease: Lease) -> None:
        if self._logged.get(lease.id) != lease.state:
            self._logged[lease.id] = lease.state
            log.info("Lease %d is %s%s", lease.id, lease.state, f": {lease.reason!r}" if lease.reason else "")
        if lease.settled:
            del self._logged[lease.id]
