"""The daemon over the example driver, on a fake clock and with no threads."""

import shutil
import sqlite3
from contextlib import closing
from ipaddress import IPv4Network
from pathlib import Path

from twisted.internet.defer import execute

from haizead.drivers.calls import HostCalls
from haizead.drivers.cluster import ClusterDriver
from haizead.drivers.specs import GuestSettings
from haizead.service.engine import Engine
from haizead.service.supervisor import EngineSupervisor
from tests.support.fake_clock_daemon import FakeClockDaemon


class FolderSite:
    def __init__(self, bed, state, monkeypatch):
        self.state, self.catalogue, self.daemon = state, {"blank": bed.image}, None
        self.hosts = {name: bed.driver(name) for name in ("node1", "node2")}
        guests = GuestSettings("template", IPv4Network("10.77.0.0/16"), False, False, self.catalogue, 10)

        def engine(clock, database, settings, _, *rest):
            driver = ClusterDriver(clock, settings, guests, self.catalogue, database.site_id())
            return Engine(clock, database, settings._replace(measures_disks=True), driver, *rest)

        monkeypatch.setattr("tests.support.fake_clock_daemon.Engine", engine)
        monkeypatch.setattr(HostCalls, "_on_a_thread", lambda _, call: execute(call))

    def start(self, later_by=0, **settings):
        now = later_by + (int(self.daemon.clock.seconds()) if self.daemon else 100)
        self.close()
        images = {"staging": "unicast", "cache": 0}
        self.daemon = daemon = FakeClockDaemon(self.state, now=now, catalogue=self.catalogue, images=images, **settings)
        self.call, self.wait = daemon.call, daemon.wait
        daemon.engine.driver.start(EngineSupervisor(daemon.engine, daemon.users), daemon.ledger)
        daemon.engine.driver.use_hosts(list(self.hosts.values()), {})
        return self

    def close(self):
        if self.daemon:
            self.daemon.database.close()

    def copy_of_the_store(self):
        with closing(sqlite3.connect(self.state / "haizea.db")) as store:
            return store.serialize()

    def go_back_to(self, copy, later_by=0):
        """As when the end of the write-ahead log is lost, so that even the ids are given out again."""
        self.close()
        shutil.rmtree(self.state)
        self.state.mkdir()
        (self.state / "haizea.db").write_bytes(copy)
        return self.start(later_by)

    def files(self):
        """The disks' files, by host and name."""
        pools = {name: Path(driver.host.pool) for name, driver in self.hosts.items()}
        return {
            (name, path.stem.split("-", 2)[2]): path for name, pool in pools.items() for path in pool.glob("*.disk")
        }

    def contents(self):
        return sorted(path.read_text().partition("\n")[2].strip("\0") for path in self.files().values())

    def work(self, text, mib=0, **fields):
        """A lease writes that on its disk, and goes on running. Returns its id."""
        before = self.files()
        lease_id = self.call("lease.create", duration=100, **fields)["id"]
        self.wait(3)
        (new,) = self.files().keys() - before.keys()
        with self.files()[new].open("a") as disk:
            disk.write(text)
            disk.truncate(max(disk.tell(), mib * 2**20))
        return lease_id

    def disks(self):
        return {each["name"]: each for each in self.call("disks.list")}
