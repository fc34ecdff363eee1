"""The daemon over the example driver, on a fake clock and with no threads."""

import shutil
import sqlite3
from contextlib import closing
from ipaddress import IPv4Network
from pathlib import Path

from twisted.internet.defer import execute

from haizead.drivers.calls import HostCalls
from haizead.drivers.cluster import ClusterDriver
from haizead.drivers.host_driver import DiskFacts
from haizead.drivers.specs import GuestSettings
from haizead.runtime.engine import Engine
from tests.drivers.folder_driver import FolderDriver
from tests.support.fake_clock_daemon import FakeClockDaemon


class MarkingDriver(FolderDriver):
    """With the optional methods for marks and sizes."""

    def survey(self, prefix):
        return super().survey(prefix)._replace(marks={path.stem for path in self.pool.glob(f"{prefix}*.mark")})

    def mark(self, name):
        self.pool.mkdir(exist_ok=True)
        (self.pool / f"{name}.mark").touch()

    def unmark(self, name):
        (self.pool / f"{name}.mark").unlink(missing_ok=True)

    def remove_disk(self, disk):
        self.unmark(disk)
        super().remove_disk(disk)

    def measure_disks(self, disks):
        sizes = {disk: -(-self._disk(disk).stat().st_size // 2**20) for disk in disks if self._disk(disk).exists()}
        return {disk: DiskFacts(mib, mib, self.image_under(disk)) for disk, mib in sizes.items()}


class FolderSite:
    def __init__(self, bed, state, monkeypatch, way_out=False, has_ssh=False):
        self.state, self.catalogue, self.daemon = state, {"blank": bed.image}, None
        self.hosts = {name: MarkingDriver(bed.driver(name).host) for name in ("node1", "node2")}
        without_ssh = () if has_ssh else self.catalogue
        self.guests = GuestSettings("template", IPv4Network("10.77.0.0/16"), way_out, False, without_ssh, 10)

        def engine(settings, **rest):
            return Engine(settings=settings._replace(measures_disks=True), **rest)

        monkeypatch.setattr("haizead.service.assembly.Engine", engine)
        monkeypatch.setattr(HostCalls, "_on_a_thread", lambda _, call: execute(call))

    def driver_for(self, daemon):
        return ClusterDriver(daemon.clock, daemon.settings, self.guests, self.catalogue, daemon.database.site_id())

    def start(self, later_by=0, **settings):
        now = later_by + (int(self.daemon.clock.seconds()) if self.daemon else 100)
        self.close()
        images = {"staging": "unicast", "cache": 0}
        self.daemon = daemon = FakeClockDaemon(
            self.state,
            now=now,
            catalogue=self.catalogue,
            images=images,
            driver_for=self.driver_for,
            host_drivers=list(self.hosts.values()),
            **settings,
        )
        self.call, self.wait = daemon.call, daemon.wait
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
