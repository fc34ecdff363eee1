"""Writes messages for events into the outbox, and sends what is there."""

import logging
import sqlite3
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from twisted.internet.defer import Deferred, DeferredLock

from haizead.model.lease import Lease
from haizead.service.caller import Caller
from haizead.service.clock import after
from haizead.service.engine import Engine
from haizead.service.mail import letters
from haizead.service.mail.smtp import MailServer
from haizead.service.user_directory import UserDirectory
from haizead.store.events import Event
from haizead.store.outbox import BOOKMARK, Message, Outbox

READ_AT_ONCE, MOST_EVENTS_TOGETHER, SENT_AT_ONCE = 200, 20_000, 50
FIRST_PAUSE_S, LONGEST_PAUSE_S = 2, 1800
KEPT_FOR_S = 3 * 86400
RISK_TOLD_EVERY_S = 3600
EARLIER_EVENTS_SEEN = 100
_MAIL = Caller("the mail", is_admin=True)  # it takes turns as a user does

T = TypeVar("T")
log = logging.getLogger(__name__)


class Mailer:
    """A restart goes on where it was. A message is sent twice only if the daemon dies just as the server takes it."""

    def __init__(self, engine: Engine, users: UserDirectory) -> None:
        self._engine = engine
        self._users = users
        self._server: MailServer | None = None
        self._after: int | None = engine.database.get_meta(BOOKMARK)
        self._is_writing = False
        self._sending = DeferredLock()

    def configure(self, server: MailServer | None) -> None:
        """One that is new gets the events from now on."""
        self._server = server
        if bool(server) != (self._after is not None):
            self._after = self._engine.database.events.last_id() if server else None
            Deferred.fromCoroutine(self._store(partial(Outbox.add, messages=[], bookmark=self._after)))
        if server and not self._is_writing:
            Deferred.fromCoroutine(self._follow())

    async def stop(self) -> None:
        """What the server is being given is noted first, so that it is not sent again."""
        self._server = None
        await self._sending.run(lambda: None)

    async def _follow(self) -> None:
        engine, self._is_writing = self._engine, True
        try:
            while self._server and self._after is not None:
                is_behind = self._after < engine.database.events.last_id()
                has_moved_on = is_behind and await self._write_next(self._after)
                if not self._server:
                    return
                pause = self._send_if_due()
                if not has_moved_on:
                    await engine.event_waiters.wait(FIRST_PAUSE_S if is_behind else pause)
        finally:
            self._is_writing = False

    def _send_if_due(self) -> int:
        """Returns how soon to look again."""
        if self._sending.locked:
            return FIRST_PAUSE_S
        if (due := self._engine.database.outbox.next_due()) is None or due > self._now():
            return LONGEST_PAUSE_S if due is None else due - self._now()
        self._sending.run(self._send)
        return FIRST_PAUSE_S

    async def _write_next(self, first: int) -> bool:
        """What one command does to a series is committed at once, and so is read together."""
        engine, stories = self._engine, dict[tuple[str, int], dict[int, letters.News]]()
        last = min(engine.database.events.last_id(), first + MOST_EVENTS_TOGETHER)
        try:
            await engine.in_slices(_MAIL, self._gather(first, last, stories))
            written = await engine.in_slices(_MAIL, (self._messages(key[0], news) for key, news in stories.items()))
        except Exception:
            log.exception("Cannot write the mail for the events up to %d", last)
            written = []
        messages = [message for each in written for message in each]
        if (
            not self._server
            or (dropped := await self._store(partial(Outbox.add, messages=messages, bookmark=last))) is None
        ):
            return False
        if dropped:
            log.warning("The outbox is full, so its %d oldest messages are dropped", dropped)
        self._after = last if self._server else self._after
        return True

    def _gather(self, first: int, last: int, stories: dict[tuple[str, int], dict[int, letters.News]]) -> Iterator[None]:
        engine, read = self._engine, first
        while read < last and (page := engine.database.events.read(read, READ_AT_ONCE)):
            for read, event in page:
                if read <= last and event.lease and event.type in letters.TOLD_OF:
                    lease = engine.lease(event.lease)
                    topic = lease and letters.topic_of(event, lease)
                    if lease and topic and not self._is_old_news(topic, read, event, lease):
                        news = letters.News(lease, letters.line_for(topic, event, lease))
                        stories.setdefault((topic, lease.series or lease.id), {})[lease.id] = news
                yield

    def _is_old_news(self, topic: str, event_id: int, event: Event, lease: Lease) -> bool:
        """A lease is usable again after each reboot, and its reason for being at risk keeps changing."""
        if topic in ("usable", "ending") and not (lease.run and lease.state == "active"):
            return True
        if topic not in ("usable", "at_risk") or event.details.get("state") == "failed":
            return False
        since = lease.run.work_start if lease.run and topic == "usable" else event.time - RISK_TOLD_EVERY_S
        earlier = self._engine.database.events.read(0, EARLIER_EVENTS_SEEN, lease.id, latest=True)
        return any(
            key < event_id and old.time >= since and letters.topic_of(old, lease) == topic for key, old in earlier
        )

    def _messages(self, topic: str, news: dict[int, letters.News]) -> list[Message]:
        """For its owner, and for each seat about the occurrences that it is in."""
        users, now = self._users, int(self._engine.clock.seconds())
        readers: dict[str, list[letters.News]] = {}
        for _, each in sorted(news.items()):
            for name in {each.lease.request.user, *(each.lease.request.seats or ())}:
                readers.setdefault(name, []).append(each)
        messages = []
        for name, theirs in sorted(readers.items()):
            user, lease = users.caller(name), theirs[0].lease
            address = users.email_of(name, [lease.request.project])
            if user and address and user.may_see(lease) and topic in users.mail_topics_of(name):
                expires = lease.run.end if lease.run and topic in ("usable", "ending") else now + KEPT_FOR_S
                messages.append(Message(address, *letters.subject_and_body(topic, theirs), now, expires))
        return messages

    async def _send(self) -> None:
        """A message waits as long again as it has waited so far, until it is of no more use."""
        engine = self._engine
        while (server := self._server) and (due := engine.database.outbox.due(now := self._now(), SENT_AT_ONCE)):
            fresh, stale = [each for each in due if now <= each.expires], [each for each in due if now > each.expires]
            over, troubles = await engine.in_background(partial(server.send, fresh, engine.database.site_id()))
            for trouble in troubles + [f"no more is tried for {each.address}" for each in stale]:
                log.warning("Mail is not sent: %s", trouble)
            pauses = {each.id: min(LONGEST_PAUSE_S, max(FIRST_PAUSE_S, now - each.written)) for each in fresh}
            put_off = {key: self._now() + pause for key, pause in pauses.items()}
            conclude = partial(Outbox.conclude, over=[*over, *(each.id for each in stale)], put_off=put_off)
            while await self._store(conclude) is None and self._server:
                await after(engine.clock, FIRST_PAUSE_S)

    async def _store(self, change: Callable[[Outbox], T]) -> T | None:
        """None if the disk fails, which the engine tells of."""

        def work(connection: sqlite3.Connection) -> T:
            return change(Outbox(connection))

        try:
            return await self._engine.in_store_thread(partial(self._engine.database.change, work))
        except OSError:
            return None

    def _now(self) -> int:
        return int(self._engine.clock.seconds())
