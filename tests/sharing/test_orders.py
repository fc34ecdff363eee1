from collections import Counter
from random import Random

import pytest

from tests.support.scenarios import SteppedManager, identical_hosts, simulate

WEIGHTS = {"a": {"weight": 2}, "b": {"weight": 1}, "new": {}}


def running_at(leases, time):
    return Counter(lease["project"] for lease in leases if lease["start"] <= time < lease["end"])


@pytest.mark.parametrize(("weight", "expected"), [(1, {"a": 3, "b": 2}), (3, {"a": 4, "b": 1})])
def test_the_example_of_dominant_resource_fairness(weight, expected):
    shapes = {"a": {"cpu": 1, "memory": "4GiB"}, "b": {"cpu": 3, "memory": "1GiB"}}
    requests = [{"project": name, "resources": shapes[name], "duration": 100} for name in "a" * 9 + "b" * 9]
    projects = {"a": {"weight": weight}, "b": {}}
    leases = simulate(requests, identical_hosts(1, cpu=9, memory="18GiB"), queue_order="drf", projects=projects)
    assert running_at(leases, 0) == expected


@pytest.mark.parametrize("order", ["fair", "drf"])
def test_shares_go_down_the_tree_however_many_leases_start_at_once(order):
    tree = {"x": {}, "y": {}, "x1": {"parent": "x", "weight": 3}, "x2": {"parent": "x"}}
    requests = [{"project": name, "duration": 100} for name in ("x1", "x2", "y") for _ in range(200)]
    leases = simulate(requests, 200, queue_order=order, projects=tree)
    assert running_at(leases, 0) == {"x1": 75, "x2": 25, "y": 100}


@pytest.mark.parametrize("backfilling", ["off", "aggressive", "conservative"])
@pytest.mark.parametrize("order", ["fair", "drf"])
def test_floods_settle_at_their_weights_and_a_newcomer_is_next(order, backfilling):
    random = Random(1)
    flood = [{"project": name, "duration": random.randint(200, 1000)} for name in "b" * 200 + "a" * 200]
    newcomer = {"project": "new", "duration": 300, "arrival": 5000}
    leases = simulate([*flood, newcomer], 12, queue_order=order, projects=WEIGHTS, backfilling=backfilling)
    use = Counter()
    for lease in leases:
        use[lease["project"]] += max(0, min(lease["end"], 12_000) - lease["start"])
    assert use["a"] / use["b"] == pytest.approx(2, rel=0.05)
    assert leases[-1]["start"] == min(lease["end"] for lease in leases if lease["end"] >= 5000)


@pytest.mark.parametrize(("half_life", "first"), [("30d", "b"), ("1h", "a")])
def test_past_use_counts_for_less_as_it_ages_and_outlasts_a_restart(half_life, first):
    scheduler = SteppedManager(1, queue_order="fair", half_life=half_life)
    scheduler.submit(project="a", start="now", duration="10h")
    scheduler.submit(project="b", start="2d", duration="1h")
    scheduler.run_until(2 * 86400 + 60)
    scheduler.restart()
    for name in "ba" if first == "a" else "ab":
        scheduler.submit(project=name, duration="1h")
    assert scheduler.manager.view.queue[0].request.project == first


def test_booked_reservations_count_as_use():
    scheduler = SteppedManager(1, queue_order="fair")
    scheduler.submit(project="c", start="now", duration=100)
    scheduler.submit(project="a", start="1d", duration="5h")
    for name in "ab":
        scheduler.submit(project=name, duration=100)
    assert [lease.request.project for lease in scheduler.manager.view.queue] == ["b", "a"]


@pytest.mark.parametrize("order", ["fair", "drf", "packing"])
@pytest.mark.parametrize("project", ["a", "b"])
def test_a_large_lease_does_not_starve_behind_small_ones(order, project):
    stream = [{"project": "ab"[turn % 2], "duration": 100 + turn % 7, "arrival": 15 * turn} for turn in range(250)]
    stream.insert(20, {"project": project, "vms": 4, "duration": 100, "arrival": 300})
    assert simulate(stream, 4, queue_order=order, suspension="none")[20]["start"] < 2000


@pytest.mark.parametrize(("fairness", "first"), [(1, 2), (0.5, 3), (0, 4)])
def test_the_knob_widens_the_choice_of_what_fits_best(fairness, first):
    shapes = [(4, 16), (4, 4), (9, 4), (16, 4)]
    requests = [{"resources": {"cpu": cpu, "memory": memory}, "duration": 100} for cpu, memory in shapes]
    requests = [requests[0] | {"duration": 1000}, *(each | {"arrival": 1} for each in requests[1:])]
    order = {"use": "packing", "options": {"fairness": fairness}}
    leases = simulate(requests, identical_hosts(1, cpu=20, memory=20), queue_order=order, suspension="none")
    assert [lease["id"] for lease in leases if lease["start"] == 1] == [first]
