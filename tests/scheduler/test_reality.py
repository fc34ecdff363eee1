"""Slow and failing hosts, outages, and a site that changes under its leases."""

import pytest

from haizead.model.refusals import ChangeRefusedError
from tests.support.scenarios import SteppedManager, identical_hosts, simulate, spans, timeline


def test_a_slow_stop_delays_the_next_reservation_which_keeps_its_end():
    requests = [{"start": 100, "duration": 100, "vms": 4}, {"start": 0, "duration": 100, "vms": 4}]
    second, first = simulate(requests, enactment={"delays": {"stop": 5}})
    assert timeline(first) == [("vm", 0, 100, "node[1-4]"), ("shutdown", 100, 105, "node[1-4]")]
    assert (second["start"], second["end"], second["late_by"]) == (105, 200, 5)
    assert second["reservations"][0]["planned_start"] == 100


def test_a_reservation_moves_to_empty_hosts_rather_than_wait_for_a_hung_stop():
    scheduler = SteppedManager(2)
    scheduler.submit(start=0, duration=100)
    scheduler.submit(start=110, duration=100)
    scheduler.holding = {"stop"}
    scheduler.run_until(110)
    assert timeline(scheduler.view(2)) == [("vm", 110, 210, "node2")]


def test_a_move_to_empty_hosts_is_stored_even_if_the_lease_still_cannot_start():
    scheduler = SteppedManager(identical_hosts(2, disk_bandwidth=10, network_bandwidth=10))
    reader = {"resources": {"disk_bandwidth": 7}, "input_hosts": "node1"}
    scheduler.submit(start=0, duration=100, **reader)
    scheduler.submit(start=0, duration=120)
    scheduler.submit(start=100, duration=100, **reader)
    scheduler.holding = {"stop"}
    scheduler.run_until(119)
    scheduler.holding = set()
    scheduler.manager.take_changes()
    scheduler.run_until(120)
    assert (scheduler.view(3)["state"], timeline(scheduler.view(3))[0][3]) == ("scheduled", "node2")
    assert scheduler.leases[3] in scheduler.manager.take_changes()


def test_a_queued_lease_that_starts_slowly_keeps_its_work():
    leases = simulate([{"duration": 100, "vms": 4}] * 2, enactment={"delays": {"start": 7}})
    assert spans(leases) == [(7, 107), (114, 214)]


def test_a_slow_start_that_would_run_into_a_reservation_goes_back_to_the_queue():
    requests = [{"start": 100, "duration": 50, "vms": 4}, {"duration": 100, "vms": 4}]
    _, lease = simulate(requests, enactment={"delays": {"start": 7}}, suspension="none")
    assert [(run["start"], run["end"], "lost" in run) for run in lease["reservations"] if run["type"] == "vm"] == [
        (7, 7, True),
        (157, 257, False),
    ]


def test_a_failed_start_is_retried_then_cleaned_up_and_the_next_lease_runs():
    scheduler = SteppedManager()
    scheduler.holding = {"start"}
    scheduler.submit(start=0, duration=100, vms=4)
    scheduler.submit(start=100, duration=100, vms=4)
    for time in (1, 3, 10):
        scheduler.finish_held("no boot")
        scheduler.run_until(time)
    assert scheduler.view(1)["reason"] == "Its VMs did not start in 3 attempts (no boot)."
    assert scheduler.performed == [(0, "start", 1), (1, "start", 1), (3, "start", 1), (3, "stop", 1)]
    scheduler.holding = set()
    scheduler.run_until(200)
    assert [scheduler.view(1)["state"], *spans([scheduler.view(2)])] == ["failed", (100, 200)]


def test_hosts_of_a_lease_cancelled_in_mid_start_are_reused_only_once_it_has_gone():
    scheduler = SteppedManager()
    scheduler.holding = {"start", "stop"}
    scheduler.submit(duration=100, vms=4)
    scheduler.submit(duration=100, vms=4)
    scheduler.run_until(1)
    scheduler.cancel(1)
    scheduler.cancel(1)
    for time in (5, 10):
        scheduler.run_until(time)
        scheduler.finish_held()
    assert scheduler.performed == [(0, "start", 1), (5, "stop", 1), (10, "start", 2)]


def test_after_an_outage_a_missed_reservation_fails_and_an_open_one_starts_late():
    scheduler = SteppedManager()
    scheduler.submit(start=10, duration=10)
    scheduler.submit(start=10, duration=100)
    scheduler.restart()
    scheduler.jump_to(50)
    missed, late = scheduler.view(1), scheduler.view(2)
    assert (missed["state"], missed["reason"]) == (
        "failed",
        "Its whole period passed while the daemon was not running.",
    )
    assert (late["start"], late["end"], late["late_by"]) == (50, 110, 40)


def test_a_clock_that_steps_back_starts_nothing_twice():
    scheduler = SteppedManager()
    scheduler.submit(start=10, duration=10)
    for time in (10, 5, 10, 20):
        scheduler.jump_to(time)
    assert scheduler.performed == [(10, "start", 1), (20, "stop", 1)]


def named(names):
    return [identical_hosts(1)[0] | {"names": names}]


def test_a_reservation_outlives_hosts_that_leave_the_configuration():
    scheduler = SteppedManager(4)
    scheduler.submit(start=100, duration=10, vms=3)
    scheduler.restart(named("node[1,3-4]"))
    assert timeline(scheduler.view(1)) == [("vm", 100, 110, "node[1,3-4]")]
    scheduler.restart(named("node[1,4]"))
    assert (scheduler.view(1)["state"], scheduler.view(1)["reason"][:7]) == ("scheduled", "At risk")
    scheduler.restart(4)
    scheduler.run_until(110)
    assert (scheduler.view(1)["state"], scheduler.view(1)["reason"]) == ("done", "Its time ran out.")


def test_a_reservation_still_at_risk_fails_at_its_start():
    scheduler = SteppedManager(4)
    scheduler.submit(start=100, duration=10, vms=3)
    scheduler.restart(2)
    scheduler.run_until(100)
    assert scheduler.view(1)["history"][-1] == {"time": 100, "state": "failed"}


def test_running_leases_on_a_removed_host_fail_or_start_again():
    scheduler = SteppedManager(4)
    scheduler.submit(duration=100)
    scheduler.submit(start="now", duration=100)
    scheduler.run_until(10)
    scheduler.restart(named("node[3-4]"))
    scheduler.run_until(200)
    assert timeline(scheduler.view(1)) == [("vm", 0, 10, "node1"), ("vm", 10, 110, "node3")]
    assert scheduler.view(2)["state"] == "failed"


def test_a_promise_that_is_still_booting_cannot_be_shortened_into_the_past():
    scheduler = SteppedManager()
    scheduler.holding = {"start"}
    scheduler.submit(duration=100, start="now")
    scheduler.run_until(50)
    before, lease = scheduler.view(1), scheduler.leases[1]
    with pytest.raises(ChangeRefusedError, match="have not started"):
        scheduler.manager.control.amend(lease, lease.request._replace(duration=20))
    assert scheduler.view(1) == before
