"""The daemon over the example driver on a fake clock, so that a host's answers can come in any order."""

import pytest
from twisted.internet.defer import Deferred

from haizead.drivers.calls import HostCalls


@pytest.fixture
def site(folder_site):
    site = folder_site.start(enactment={"grace": 0})
    return site.daemon, site.daemon.runtime.driver, list(site.hosts.values())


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
    here, there = (host.survey(daemon.ledger.naming.prefix) for host in hosts)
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
