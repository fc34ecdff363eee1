"""The daemon on a fake clock, over drivers of hosts whose calls are made at once."""

from contextlib import closing, contextmanager
from ipaddress import IPv4Network

from twisted.internet.defer import execute

from haizead.drivers.calls import HostCalls
from haizead.drivers.cluster import ClusterDriver
from haizead.drivers.specs import GuestSettings
from haizead.service.engine import Engine
from haizead.service.supervisor import EngineSupervisor
from tests.support.fake_clock_daemon import FakeClockDaemon


@contextmanager
def daemon_over(hosts, image, monkeypatch, way_out=False, **settings):
    catalogue = {"blank": image}
    guests = GuestSettings("multicast", IPv4Network("10.77.0.0/16"), way_out, False, (), 10)

    def engine(clock, database, settings, _, *rest):
        return Engine(clock, database, settings, ClusterDriver(clock, settings, guests, catalogue, "test"), *rest)

    monkeypatch.setattr("tests.support.fake_clock_daemon.Engine", engine)
    monkeypatch.setattr(HostCalls, "_on_a_thread", lambda _, call: execute(call))
    images = {"staging": "unicast", "cache": 0}
    daemon = FakeClockDaemon(image.parent, now=100, catalogue=catalogue, images=images, **settings)
    with closing(daemon.database):
        daemon.engine.driver.start(EngineSupervisor(daemon.engine, daemon.users))
        daemon.engine.driver.use_hosts(hosts, {})
        yield daemon
