"""Hosts that are drained, stop answering, and come back."""

import pytest

from haizead.model.booking import FOREVER
from haizead.model.outage import Outage
from tests.support.lab import Lab, copy_of, plain_hosts, simulate, states, timeline


def health(lab, host, state):
    lab.manager.set_health(lab.manager.site.names.find(host), state)
    lab.settle()


def drain(lab, host, start=0, end=FOREVER, manager=None):
    hosts = lab.manager.site.names.find(host)
    effects = (manager or lab.manager).set_drain(hosts, Outage(hosts, max(start, lab.manager.now), end))
    lab.settle()
    return effects


def test_a_reservation_moves_then_is_at_risk_then_is_whole_again():
    lab = Lab()
    lab.submit(start=100, duration=10, vms=3)
    health(lab, "node2", "unreachable")
    assert timeline(lab.view(1)) == [("vm", 100, 110, "node[1,3-4]")]
    health(lab, "node3", "lost")
    assert lab.view(1)["reason"].startswith("At risk")
    lab.run_until(99)
    health(lab, "node3", "up")
    lab.run_until(110)
    assert (lab.view(1)["state"], lab.view(1)["start"], lab.view(1)["reason"]) == ("done", 100, "")


def test_a_reservation_that_moves_preempts_if_it_must():
    lab = Lab(2)
    lab.submit(duration=1000)
    lab.submit(start=500, duration=10)
    health(lab, "node2", "lost")
    lab.run_until(2000)
    assert (lab.view(2)["start"], "suspended" in states(lab.view(1))) == (500, True)


def test_a_reservation_whose_image_must_be_sent_again_starts_late_and_keeps_its_end():
    lab = Lab(2, images={"staging": "unicast"})
    lab.submit(start=100, duration=500, image={"id": "a", "size": 1024})
    lab.run_until(90)
    health(lab, "node1", "unreachable")
    lab.run_until(600)
    assert (timeline(lab.view(1))[-1], lab.view(1)["late_by"]) == (("vm", 172, 600, "node2"), 72)


def test_a_start_on_a_host_that_stops_answering_is_made_elsewhere():
    lab = Lab(2)
    lab.holding = {"start"}
    lab.submit(start=0, duration=100)
    lab.run_until(5)
    lab.holding = set()
    health(lab, "node1", "unreachable")
    lab.finish_held("no answer")
    assert (timeline(lab.view(1))[-1], lab.view(1)["late_by"]) == (("vm", 5, 100, "node2"), 5)


def test_running_leases_are_written_off_only_once_the_host_is_lost():
    lab = Lab(plain_hosts(2, cpu=2, memory=2048))
    lab.submit(duration=100)
    lab.submit(start="now", duration=100)
    health(lab, "node1", "unreachable")
    lab.run_until(10)
    assert timeline(lab.view(1)) == [("vm", 0, 100, "node1")]
    health(lab, "node1", "lost")
    assert timeline(lab.view(1)) == [("vm", 0, 10, "node1"), ("vm", 10, 110, "node2")]
    assert (lab.view(2)["state"], "lost" in lab.view(2)["reason"]) == ("active", True)


@pytest.mark.parametrize("backfilling", ["off", "aggressive", "conservative"])
def test_a_dead_host_does_not_block_the_queue(backfilling):
    lab = Lab(backfilling=backfilling)
    health(lab, "node4", "lost")
    assert [lab.submit(vms=vms, duration=10)["state"] for vms in (4, 1, 5)] == ["queued", "active", "rejected"]
    assert lab.manager.why_waiting(lab.leases[1]) == "It does not fit while hosts are drained or down."
    lab.run_until(50)
    health(lab, "node4", "up")
    assert lab.view(1)["start"] == 50


@pytest.mark.parametrize("backfilling", ["off", "aggressive"])
def test_a_window_is_kept_clear_and_ends_by_itself(backfilling):
    lab = Lab(1, backfilling=backfilling)
    drain(lab, "node1", 500, 900)
    lab.submit(duration=1000)
    refused = lab.submit(start=800, duration=10)
    assert (refused["earliest_start"], "drained" in refused["reason"]) == (900, True)
    lab.restart()
    lab.run_until(600)
    assert lab.view(1)["reason"] == "It was suspended as its hosts are drained."
    lab.run_until(2000)
    assert [step[:3] for step in timeline(lab.view(1))[1:3]] == [("suspend", 468, 500), ("resume", 900, 932)]


def test_a_preview_says_what_a_drain_does_and_changes_nothing():
    lab = Lab(plain_hosts(2, cpu=4, memory=4096))
    lab.submit(duration=1000)
    lab.submit(duration=1000, start="now")
    lab.submit(duration=10, start=2000)
    lab.submit(duration=10, start=3000, vms=8)
    before = [lab.view(key) for key in lab.leases]
    foreseen = drain(lab, "node1", manager=copy_of(lab.manager, lab.config.settings()))
    assert [lab.view(key) for key in lab.leases] == before
    assert foreseen == drain(lab, "node1") == {1: "suspended", 2: "stays", 3: "moved", 4: "at risk"}


def test_saved_vms_wait_for_a_drained_host_that_is_switched_off():
    lab = Lab(1)
    lab.submit(duration=1000)
    lab.run_until(100)
    drain(lab, "node1", end=500)
    lab.run_until(200)
    health(lab, "node1", "lost")
    lab.run_until(600)
    health(lab, "node1", "up")
    lab.run_until(2000)
    assert timeline(lab.view(1))[-1] == ("vm", 632, 1532, "node1")


def test_a_migration_off_a_drained_host_is_tried_again_after_a_blip():
    lab = Lab(2)
    lab.submit(duration=1000)
    lab.holding = {"migrate"}
    drain(lab, "node1")
    lab.run_until(40)
    lab.holding = set()
    health(lab, "node2", "unreachable")
    lab.finish_held("no answer")
    health(lab, "node2", "up")
    lab.run_until(2000)
    assert (lab.view(1)["state"], timeline(lab.view(1))[-1][3]) == ("done", "node2")


def test_a_host_holds_no_more_saved_memory_than_it_has_room_for():
    requests = [{"duration": 1000}, {"duration": 1000}, {"arrival": 1, "start": 500, "vms": 2, "duration": 10}]
    leases = simulate(requests, plain_hosts(1, cpu=2, memory=2048), save_space=0.5)
    assert sorted("suspended" in states(lease) for lease in leases[:2]) == [False, True]
    assert leases[2]["start"] == 500


def test_the_safety_margin_lengthens_every_estimate():
    requests = [{"duration": 1000, "image": {"id": "a", "size": 1000}}, {"arrival": 1, "start": 500, "duration": 10}]
    batch, _ = simulate(requests, 1, safety_margin=25, images={"staging": "unicast"})
    assert [(kind, end - start) for kind, start, end, _ in timeline(batch) if kind != "vm"] == [
        ("transfer", 100),
        ("suspend", 40),
        ("resume", 40),
    ]
