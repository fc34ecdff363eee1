from random import Random

import pytest

from tests.support.chaos import MIXED_HOSTS
from tests.support.checker import assert_sound
from tests.support.scenarios import SteppedManager, identical_hosts, simulate, spans

BACKFILLING = ["off", "aggressive", "conservative", 2]
# The fourth fits beside the first two, but only by delaying the third.
JAM = [
    {"vms": 3, "duration": 100},
    {"vms": 2, "duration": 100},
    {"vms": 4, "duration": 100},
    {"vms": 1, "duration": 250},
    {"vms": 1, "duration": 50},
]


@pytest.mark.parametrize(
    ("backfilling", "starts"),
    [
        ("off", [0, 100, 200, 300, 300]),
        ("aggressive", [0, 100, 250, 0, 100]),
        ("conservative", [0, 100, 200, 300, 0]),
        (2, [0, 100, 200, 300, 0]),
    ],
)
def test_backfilling_protects_as_many_leases_as_it_books(backfilling, starts):
    assert [lease["start"] for lease in simulate(JAM, backfilling=backfilling, suspension="none")] == starts


@pytest.mark.parametrize("backfilling", BACKFILLING)
def test_an_early_end_moves_the_queue_up(backfilling):
    requests = [{"vms": 4, "duration": 100, "runtime": 30}, {"vms": 4, "duration": 10}, {"vms": 4, "duration": 10}]
    assert spans(simulate(requests, backfilling=backfilling)) == [(0, 30), (30, 40), (40, 50)]


@pytest.mark.parametrize("backfilling", BACKFILLING)
@pytest.mark.parametrize("first", [{}, {"start": 5}], ids=["running", "reserved"])
def test_a_cancel_moves_the_queue_up(backfilling, first):
    scheduler = SteppedManager(backfilling=backfilling)
    scheduler.submit(vms=4, duration=1000, **first)
    scheduler.submit(vms=4, duration=10)
    scheduler.run_until(3)
    scheduler.cancel(1)
    assert (scheduler.view(2)["state"], scheduler.view(2)["start"]) == ("active", 3)


@pytest.mark.parametrize("backfilling", BACKFILLING)
def test_every_queued_lease_has_an_estimate_and_a_reason(backfilling):
    scheduler = SteppedManager(backfilling=backfilling)
    for _ in range(4):
        scheduler.submit(vms=4, duration=3600)
    assert [scheduler.expected_start(lease_id) for lease_id in (2, 3, 4)] == [3600, 7200, 10800]
    assert scheduler.manager.view.why_waiting(scheduler.leases[2]) == "It waits for room, which is held by lease 1."


def test_the_reason_names_the_queue_when_idle_hosts_are_kept_for_it():
    scheduler = SteppedManager(suspension="none")
    for vms, duration in [(3, 100), (4, 100), (1, 500)]:
        scheduler.submit(vms=vms, duration=duration)
    expected = "It waits for room, which is held by lease 1 and kept for queued lease 2."
    assert scheduler.manager.view.why_waiting(scheduler.leases[3]) == expected


def test_a_reservation_displaces_future_bookings_and_the_queue_keeps_its_order():
    requests = [{"vms": 4, "duration": 100}] * 3 + [{"arrival": 1, "start": 150, "duration": 10}]
    leases = simulate(requests, backfilling="conservative", suspension="none")
    assert spans(leases) == [(0, 100), (160, 260), (260, 360), (150, 160)]


def test_a_lease_that_needs_longer_than_it_asked_for_is_cut_short():
    (lease,) = simulate([{"vms": 2, "duration": 3, "runtime": 4}])
    assert (lease["end"], lease["runtime"], lease["cut_short"]) == (3, 3, True)


@pytest.mark.parametrize("hosts", [identical_hosts(6), MIXED_HOSTS], ids=["whole", "shared"])
@pytest.mark.parametrize("seed", range(5))
def test_conservative_backfilling_starts_nobody_later_than_first_told(hosts, seed):
    random = Random(seed)
    shapes = [{"cpu": 1}] if len(hosts) == 1 else [{"cpu": 2, "memory": 4096}, {"cpu": 1.5}, {"cpu": 2}]
    requests = [
        {"arrival": 9 * number, "vms": random.randint(1, 6), "resources": random.choice(shapes)}
        | {"duration": random.randint(50, 200), "runtime": random.randint(1, 100)}
        for number in range(150)
    ]
    leases = simulate(requests, hosts, backfilling="conservative", suspension="none")
    waited = [lease for lease in leases if lease["start"] > lease["submitted"]]
    assert waited
    assert all(lease["start"] <= lease["first_expected_start"] for lease in waited)
    assert_sound(leases, hosts)


def test_an_estimate_allows_for_a_lease_that_will_be_preempted_and_come_back():
    scheduler = SteppedManager()
    scheduler.submit(vms=4, duration=6000)
    scheduler.submit(vms=2, start=2000, duration=2000)
    scheduler.submit(vms=3, duration=3000)
    expected = scheduler.expected_start(3)
    scheduler.run_until(20_000)
    assert expected == scheduler.view(3)["start"] > 8000
