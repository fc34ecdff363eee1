"""The daemon on a fake clock, and a disk that the test holds back or breaks."""

import sqlite3

from twisted.internet.defer import Deferred, execute, succeed
from twisted.internet.task import Clock

from haizead.drivers.simulated.driver import SimulatedDriver
from haizead.features.disks.ledger import EngineDiskLedger
from haizead.features.images.library import ImageLibrary
from haizead.features.leases.heartbeats import HeartbeatMonitor
from haizead.features.users.access import ANYONE, AccessControl
from haizead.features.users.directory import UserDirectory
from haizead.runtime.background_planning import BackgroundPlanner
from haizead.runtime.engine import Engine
from haizead.runtime.supervisor import EngineSupervisor
from haizead.service.daemon import dispatcher_for
from haizead.store.database import Database
from tests.support.scenarios import config_of


class FakeClockDaemon(SimulatedDriver):
    def __init__(self, folder, hosts=2, now=0, warning=0, catalogue=(), **settings):
        self.clock, self.writes, self.performed, self.broken = Clock(), [], [], False
        self.commits = 0
        self.spent = 0  # seconds of work, as the stopwatch has them
        self.jobs = None  # a list, to hold back what is done in the background
        self.clock.advance(now)
        config = config_of(hosts, **settings)
        super().__init__(self.clock, config.simulated_hosts())
        self.is_instant = True
        self.database = Database(folder, config.site())
        self.database.set_meta("config", config.for_simulations())
        self.engine = Engine(
            self.clock,
            self.database,
            config.settings(in_daemon=True),
            self,
            self.hold_write,
            self.in_background,
            lambda: self.spent,
        )
        self.users = UserDirectory(self.database, self.hold_write)
        self.users.configure(config.users, self.engine.manager.site.projects)
        self.ledger = EngineDiskLedger(self.engine)
        self.start(EngineSupervisor(self.engine, self.users), self.ledger)
        self.engine.event_recorder.notice = warning
        self.access = access = AccessControl(self.users, self.clock.seconds, self.clock.seconds)
        access.configure(config.limits)
        self.planner = BackgroundPlanner(self.engine)
        library = ImageLibrary(self.database, folder, dict(catalogue), ())
        self.dispatcher = dispatcher_for(
            self.engine, library, access, self.planner, HeartbeatMonitor(self.engine), self.ledger
        )
        self.engine.notify_manager()

    def perform(self, action):
        self.performed.append((self.clock.seconds(), action.verb, action.lease_id))
        return self.carry_out(action)

    def carry_out(self, action):
        return succeed(None) if self.is_instant else super().perform(action)

    def hold_write(self, write):
        self.writes.append((write, Deferred()))
        return self.writes[-1][1]

    def in_background(self, work):
        if self.jobs is None:
            return execute(work)
        self.jobs.append((work, Deferred()))
        return self.jobs[-1][1]

    def finish_job(self):
        work, done = self.jobs.pop(0)
        execute(work).chainDeferred(done)

    def slow_down(self, owner, name, seconds):
        """Returns a list of the times at which it is called."""
        real, times = getattr(owner, name), []

        def slow(*args, **options):
            times.append(round(self.clock.seconds(), 3))
            self.spent += seconds
            self.clock.rightNow += seconds
            return real(*args, **options)

        setattr(owner, name, slow)
        return times

    def flush(self):
        while self.writes:
            write, done = self.writes.pop(0)
            self.commits += 1
            if self.broken:
                done.errback(sqlite3.OperationalError("database or disk is full"))
            else:
                done.callback(write())

    def send(self, method, caller=ANYONE, /, **fields):
        """Returns a list that the reply, or the fault's code, is added to."""
        replies = []
        call = Deferred.fromCoroutine(self.dispatcher.call(method, [fields.get("calls", fields)], caller))
        call.addErrback(self.note_fault).addCallback(replies.append)
        return replies

    def as_user(self, name_or_token):
        """As a connection would identify them."""
        return self.users.caller(name_or_token) or self.users.caller_with(name_or_token)

    def skip_to(self, time):
        """Without a look at every second."""
        while self.clock.seconds() < time:
            due = min(self.engine._next_wakeup() or time, time)
            self.clock.advance(max(1, due - self.clock.seconds()))
            self.wait(0)

    def note_fault(self, failure):
        self.complaint = failure.value.message
        return failure.value.code

    def call(self, method, caller=ANYONE, /, **fields):
        replies = self.send(method, caller, **fields)
        self.wait(0)
        return replies[0]

    def wait(self, seconds):
        for step in [0] + [1] * seconds:
            self.clock.advance(step)
            while self.writes:
                self.flush()
                self.clock.advance(0)
