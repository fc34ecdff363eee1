"""The daemon over the example driver on a fake clock, so that a host's answers can come in any order."""

from ipaddress import IPv4Network

import pytest
from twisted.internet.defer import Deferred, execute

from haizead.drivers.calls import HostCalls
from haizead.drivers.cluster import ClusterDriver
from haizead.drivers.specs import GuestSettings
from haizead.service.engine import Engine
from haizead.service.supervisor import EngineSupervisor
from tests.support.fake_clock_daemon import FakeClockDaemon


@pytest.fixture
def site(custom_bed, tmp_path, monkeypatch):
    catalogue, hosts = {"blank": custom_bed.image}, [custom_bed.driver(name) for name in ("node1", "node2")]
    guests = GuestSettings("template", IPv4Network("10.77.0.0/16"), False, False, catalogue, 10)

    def engine(clock, database, settings, _, *rest):
        return Engine(clock, database, settings, ClusterDriver(clock, settings, guests, catalogue, "test"), *rest)

    monkeypatch.setattr("tests.support.fake_clock_daemon.Engine", engine)
    monkeypatch.setattr(HostCalls, "_on_a_thread", lambda _, call: execute(call))
    daemon = FakeClockDaemon(tmp_path, now=100, catalogue=catalogue, images={"staging": "unicast", "cache": 0})
    (driver := daemon.engine.driver).start(EngineSupervisor(daemon.engine, daemon.users))
    driver.use_hosts(hosts, {})
    yield daemon, driver, hosts
    daemon.database.close()


def test_a_survey_that_missed_a_disks_arrival_does_not_cost_it_its_image(site, monkeypatch):
    daemon, driver, hosts = site
    daemon.call("lease.create", duration=5, disks="thesis")
    daemon.wait(10)

    answer, fetch_disk, target = Deferred(), hosts[1].fetch_disk, driver._hosts["node2"]

    def answer_late(_, call):
        seen = call()
        return answer.addCallback(lambda _: seen)

    def fetch_during_a_survey(*args):
        with monkeypatch.context() as patch:
            patch.setattr(HostCalls, "_on_a_thread", answer_late)
            target.survey_soon()
        return fetch_disk(*args)

    hosts[1].fetch_disk = fetch_during_a_survey
    daemon.call("host.drain", name="node1")
    daemon.wait(2)
    assert daemon.call("disks.list")[0]["hosts"] == {"node2": 1}
    answer.callback(None)
    daemon.wait(10)
    here, there = (host.survey("haizea-test-") for host in hosts)
    assert (here.disks, len(there.disks), len(there.images)) == (set(), 1, 1)


def test_a_paused_vm_has_its_reason_while_the_check_of_its_guest_waits_for_a_turn(site, monkeypatch):
    daemon, driver, hosts = site
    lease_id = daemon.call("lease.create", duration=600)["id"]
    daemon.wait(10)
    for host in hosts:

        def paused(prefix, survey=host.survey):
            seen = survey(prefix)
            return seen._replace(vms=dict.fromkeys(seen.vms, "paused"))

        host.survey = paused
        monkeypatch.setattr(driver._hosts[host.host.name].guest_checks, "make", lambda *_: Deferred())
    daemon.wait(10)
    lease = daemon.call("lease.get", id=lease_id)
    [machine] = lease["machines"]
    assert (machine["state"], machine.get("console"), lease["usable"]) == ("paused", None, False)
    assert "disk is full" in machine["reason"]
    assert "disk is full" in lease["reason"]
