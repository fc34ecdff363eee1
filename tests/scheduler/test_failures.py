"""A failure never deletes the only copy of a lease's disks."""

import pytest

from haizead.manager import DisksRefusedError
from haizead.model.booking import FOREVER
from haizead.model.outage import Outage
from tests.support.checker import steps
from tests.support.scenarios import SteppedManager, states

MOVING = {"migration": "memory+disk", "suspend_time": 5, "resume_time": 5, "threshold": 10}


def fail_for_good(scheduler, verb, hosts=1):
    """Runs on until that action has failed in all its attempts, on so many hosts."""
    scheduler.holding, failures = {verb}, 0
    for time in range(scheduler.manager.now, scheduler.manager.now + 500):
        scheduler.run_until(time)
        failures += bool(scheduler.held)
        scheduler.holding = {verb} if failures < 3 * hosts else set()
        scheduler.finish_held("broken")
        if failures == 3 * hosts:
            return
    raise AssertionError(f"it was not asked to {verb}")


def preempted(hosts=2, **settings):
    scheduler = SteppedManager(hosts, **MOVING | settings)
    scheduler.submit(duration=1000)
    scheduler.submit(start=100, duration=50, vms=hosts)
    return scheduler


def verbs(scheduler):
    return [verb for _, verb, lease_id in scheduler.performed if lease_id == 1]


def kept(scheduler):
    return {disks.name: sorted(disks.hosts) for disks in scheduler.manager.disks.kept.by_key.values() if disks.is_kept}


def test_a_start_that_fails_is_tried_on_other_hosts_and_keeps_its_end():
    scheduler = SteppedManager(2)
    scheduler.submit(start=10, duration=100)
    fail_for_good(scheduler, "start")
    assert scheduler.view(1)["reason"].endswith("did not start in 3 attempts (broken). It is on other hosts now.")
    scheduler.run_until(200)
    lease = scheduler.view(1)
    assert (lease["state"], lease["late_by"], lease["end"]) == ("done", 3, 110)
    assert steps(lease, "vm")[-1]["hosts"] == {"node2": 1}


def test_a_lease_that_starts_nowhere_fails_on_its_third_host():
    scheduler = SteppedManager(5)
    scheduler.submit(start=10, duration=100)
    fail_for_good(scheduler, "start", hosts=3)
    scheduler.run_until(200)
    assert (scheduler.view(1)["state"], verbs(scheduler).count("start"), kept(scheduler)) == ("failed", 9, {})


def test_memory_that_one_host_cannot_restore_is_restored_on_another():
    scheduler = preempted()
    fail_for_good(scheduler, "resume")
    scheduler.run_until(2000)
    runs = steps(scheduler.view(1), "vm")
    assert verbs(scheduler) == ["start", "suspend", *["resume"] * 3, "suspend", "migrate", "resume", "stop"]
    assert (runs[-1]["hosts"], sum(run["end"] - run["start"] for run in runs)) == ({"node2": 1}, 1000)
    assert not any(run.get("lost") for run in runs)


@pytest.mark.parametrize(("hosts", "failures"), [(1, ["resume"]), (2, ["resume", "resume"]), (2, ["suspend"])])
def test_memory_that_cannot_be_had_back_gives_way_to_a_boot_from_the_same_disks(hosts, failures):
    scheduler = preempted(hosts)
    for verb in failures:
        fail_for_good(scheduler, verb)
    assert scheduler.view(1)["reason"].endswith("It boots again from its disks, without what was in its memory.")
    (disks,) = scheduler.manager.disks.kept.by_key.values()
    scheduler.restart()
    scheduler.run_until(500)
    assert (scheduler.view(1)["state"], scheduler.leases[1].disks_stem, disks.key) == ("active", "1", "1")
    scheduler.run_until(3000)
    assert (scheduler.view(1)["state"], scheduler.manager.disks.kept.by_key) == ("done", {})


def test_a_move_that_fails_leaves_the_saved_vms_where_they_were():
    scheduler = SteppedManager(2, **MOVING)
    scheduler.submit(duration=1000)
    scheduler.submit(start=0, duration=200)
    scheduler.submit(start=100, duration=5000)
    fail_for_good(scheduler, "migrate")
    scheduler.run_until(9000)
    assert (scheduler.view(1)["state"], verbs(scheduler).count("start")) == ("done", 1)


def test_saved_vms_that_cannot_leave_a_drained_host_try_others_and_then_boot_from_their_disks():
    scheduler = SteppedManager(4, **MOVING)
    scheduler.submit(duration=1000)
    scheduler.manager.hosts.set_drain(1, Outage(1, 50, FOREVER))
    fail_for_good(scheduler, "migrate", hosts=3)
    scheduler.run_until(2000)
    lease = scheduler.view(1)
    assert [step["hosts"] for step in steps(lease, "migrate")] == [{f"node{number}": 1} for number in (2, 3, 4)]
    assert (lease["state"], "It boots again from its disks" in lease["reason"]) == ("done", True)


@pytest.mark.parametrize(("fields", "name"), [({}, "lease-1"), ({"disks": "thesis"}, "thesis")])
def test_a_lease_that_must_fail_leaves_its_disks_under_the_name_that_its_reason_gives(fields, name):
    scheduler = SteppedManager(2, keep_space=1024 * bool(fields))
    scheduler.submit(start=0, duration=100, vms=2, **fields)
    scheduler.run_until(10)
    scheduler.manager.control.guests_vanished(scheduler.leases[1])
    scheduler.run_until(200)
    assert scheduler.view(1)["reason"].endswith(f"without shutting down. Its disks are kept as {name}.")
    assert (states(scheduler.view(1))[-1], kept(scheduler)) == ("failed", {name: ["node1", "node2"]})
    assert scheduler.submit(start=300, duration=100, vms=2, disks=name)["state"] == "scheduled"


def test_a_lease_that_loses_a_host_starts_afresh_and_its_old_disks_are_kept():
    scheduler = SteppedManager(2)
    scheduler.submit(duration=100)
    scheduler.run_until(10)
    scheduler.manager.hosts.set_health(1, "lost")
    assert scheduler.view(1)["reason"].endswith("Its disks are kept as lease-1.")
    scheduler.run_until(200)
    assert (scheduler.view(1)["state"], kept(scheduler)) == ("done", {"lease-1": ["node1"]})


def test_a_host_that_is_set_aside_keeps_its_vms_and_gets_no_more_even_after_a_restart():
    scheduler = SteppedManager(2)
    scheduler.submit(start=0, duration=100)
    scheduler.manager.hosts.set_aside(1, "it keeps failing")
    scheduler.restart()
    assert scheduler.submit(start=200, duration=100, vms=2)["state"] == "rejected"
    scheduler.run_until(150)
    assert (scheduler.view(1)["end"], scheduler.manager.hosts.states()["set aside"]) == (100, 1)
    scheduler.manager.hosts.set_aside(1, None)
    assert scheduler.submit(start=200, duration=100, vms=2)["state"] == "scheduled"


def test_a_lease_that_has_left_a_set_behind_says_so_and_is_asked_which_to_name():
    scheduler = SteppedManager(2)
    scheduler.submit(duration=100)
    scheduler.run_until(10)
    scheduler.manager.hosts.set_health(1, "lost")
    scheduler.run_until(20)
    assert scheduler.view(1)["reason"].endswith("It starts again on new disks. Its disks are kept as lease-1.")
    with pytest.raises(DisksRefusedError, match="say which: lease-1 or lease-1r1"):
        scheduler.manager.disks.claim(1, "rescued")
    scheduler.manager.disks.claim(1, "rescued", "lease-1")
    scheduler.manager.disks.claim(1, "fresh")
    assert kept(scheduler) == {"rescued": ["node1"], "fresh": ["node2"]}


@pytest.mark.parametrize("meanwhile", ["cancel", "claim"])
def test_disks_that_are_left_behind_are_kept_once_and_are_free_when_their_vms_have_stopped(meanwhile):
    scheduler = SteppedManager(2, enactment={"grace": 50})
    scheduler.submit(vms=2, duration=100)
    scheduler.run_until(10)
    scheduler.holding = {"stop"}
    scheduler.manager.hosts.set_health(1, "lost")
    scheduler.run_until(20)
    if meanwhile == "cancel":
        scheduler.cancel(1)
    else:
        with pytest.raises(DisksRefusedError, match="lease 1 has no disks"):
            scheduler.manager.disks.claim(1, "fresh", "lease-1r1")
    scheduler.finish_held()
    assert [(disks.name, disks.holder) for disks in scheduler.manager.disks.kept.by_key.values()] == [("lease-1", None)]


def test_a_lease_that_waits_to_boot_its_disks_again_does_not_wait_for_a_lost_host():
    scheduler = SteppedManager(2)
    scheduler.submit(duration=500)
    scheduler.submit(start=0, duration=500)
    scheduler.run_until(10)
    scheduler.holding = {"stop"}
    scheduler.manager.control.guests_vanished(scheduler.leases[1])
    scheduler.manager.hosts.set_drain(1, Outage(1, 10, 20))
    scheduler.settle()
    scheduler.holding = set()
    scheduler.finish_held()
    assert [(disks.name, effect) for disks, effect in scheduler.manager.disks.on_drained(1)] == [
        ("lease-1", "moved later")
    ]
    scheduler.manager.hosts.set_drain(1, None)
    scheduler.manager.hosts.set_health(1, "lost")
    scheduler.run_until(2000)
    assert (scheduler.view(1)["state"], kept(scheduler)) == ("done", {"lease-1": ["node1"]})


def test_a_reservation_whose_image_does_not_arrive_books_other_hosts_at_once():
    scheduler = SteppedManager(2, images={"staging": "unicast", "bandwidth": 80})
    scheduler.submit(start=400, duration=100, image={"id": "large", "size": 1000})
    fail_for_good(scheduler, "transfer")
    assert scheduler.manager.now < 310
    lease = scheduler.view(1)
    assert lease["reservations"][-1]["hosts"] == {"node2": 1}
    assert lease["start"] < 410
