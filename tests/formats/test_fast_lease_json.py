import json
from operator import itemgetter

import hypothesis
import pytest
from hypothesis import given
from hypothesis import strategies as st

from haizead.contract.lease_view import LeaseViewer
from haizead.formats.fast_lease_json import FastLeaseEncoder
from haizead.manager import Manager
from haizead.model.request import Image, Repeat
from haizead.simulation.generator import generate
from haizead.simulation.loop import Simulation
from haizead.workloads.options import Recipe
from tests.support.scenarios import ask, config_of, identical_hosts

EXTRAS = {
    "image": Image("web", 100), "bid": 5, "request_id": "x", "written_as_groups": True, "ssh_key": "k",
    "user_data": "u", "input_hosts": "node1", "repeat": Repeat("FREQ=DAILY", "UTC"),
}  # fmt: skip


def count_fast(arrivals, origin=0, **settings):
    """Each of those lines is the view's."""
    config = config_of(**settings)
    site = config.site()
    viewer, lines = LeaseViewer(site.names, lambda time: time - origin), FastLeaseEncoder(site.names, origin)
    leases = Simulation(Manager(site, config.settings()), config.simulated_hosts()).run(arrivals)
    written = [(line, lease) for lease in leases if (line := lines.line_of(lease))]
    assert [line for line, _ in written] == [json.dumps(viewer.view(lease)) + "\n" for _, lease in written]
    return len(written)


@pytest.mark.parametrize(
    ("settings", "are_any_fast"),
    [
        ({}, True),
        ({"suspension": "none", "origin": 70}, True),
        ({"hosts": identical_hosts(2, cpu=3, memory=4096), "runtime_overhead": 5}, True),
        ({"shutdown_time": 5}, True),
        ({"enactment": {"failure_rates": {"start": 0.3}, "delays": {"stop": 3}}}, True),
        ({"boot_time": 5}, False),
        ({"pricing": {"policy": "fair"}}, False),
    ],
)
def test_a_fast_line_is_what_the_view_would_be(settings, are_any_fast):
    assert bool(count_fast(generate(Recipe(leases=150, projects=2), 4, []), **settings)) == are_any_fast


def test_odd_but_simple_requests_are_written_alike():
    requests = [ask(duration=5, name='"é\\😀', preemptible=False), ask(duration=5, runtime=9, resources={"cpu": 0.5})]
    requests.append(ask(duration=5, runtime=3)._replace(user='"me"'))
    assert count_fast([(0, request) for request in requests]) == 3


@pytest.mark.parametrize("name", EXTRAS)
def test_a_request_with_anything_more_is_left_to_the_view(name):
    assert not count_fast([(0, ask(duration=5)._replace(**{name: EXTRAS[name]}))])


SECONDS = st.sampled_from([1, 7, 30, 60])  # few, so that ties are common
REQUESTS = st.fixed_dictionaries(
    {"duration": SECONDS},
    optional={
        "name": st.text(max_size=5),
        "project": st.text(min_size=1, max_size=5).filter(str.strip),
        "vms": st.integers(1, 5),
        "runtime": SECONDS,
        "preemptible": st.booleans(),
        "resources": st.fixed_dictionaries({"cpu": st.sampled_from([0.5, 1, 2]), "memory": st.integers(1, 2048)}),
    },
)
SETTINGS = st.fixed_dictionaries(
    {"hosts": st.integers(1, 3).map(lambda cpu: identical_hosts(3, cpu=cpu, memory=2048))},
    optional={
        "origin": st.integers(0, 50),
        "suspension": st.sampled_from(["none", "all"]),
        "backfilling": st.sampled_from(["off", "conservative"]),
        "shutdown_time": st.integers(0, 2),
        "runtime_overhead": st.integers(0, 20),
        "enactment": st.just({"failure_rates": {"start": 0.3}, "delays": {"start": 1, "stop": 2}}),
    },
)


@given(st.lists(st.tuples(st.integers(0, 30), REQUESTS), max_size=8), st.integers(1, 30), SETTINGS)
@hypothesis.settings(deadline=None, derandomize=True)
def test_the_two_ways_agree_on_any_workload(requests, reserved_at, settings):
    preempting = reserved_at, {"duration": 10, "vms": 3, "start": reserved_at + 5}
    arrivals = sorted([*requests, preempting], key=itemgetter(0))
    count_fast([(time, ask(**fields)) for time, fields in arrivals], **settings)
