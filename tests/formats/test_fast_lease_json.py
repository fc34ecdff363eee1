import json

import pytest

from haizead.formats.fast_lease_json import FastLeaseEncoder
from haizead.formats.lease_view import LeaseViewer
from haizead.formats.workloads.options import Recipe
from haizead.manager import Manager
from haizead.model.request import Image, Repeat
from haizead.simulation.generator import generate
from haizead.simulation.loop import Simulation
from tests.support.scenarios import ask, config_of, identical_hosts

EXTRAS = {
    "image": Image("web", 100), "bid": 5, "request_id": "x", "written_as_groups": True, "ssh_key": "k",
    "user_data": "u", "input_hosts": "node1", "user": "me", "repeat": Repeat("FREQ=DAILY", "UTC"),
}  # fmt: skip


def count_plain(arrivals, origin=0, **settings):
    """Each of those lines is the view's."""
    config = config_of(**settings)
    site = config.site()
    viewer, lines = LeaseViewer(site.names, lambda time: time - origin), FastLeaseEncoder(site.names, origin)
    leases = Simulation(Manager(site, config.settings()), config.simulated_hosts()).run(arrivals)
    written = [(line, lease) for lease in leases if (line := lines.line_of(lease))]
    assert [line for line, _ in written] == [json.dumps(viewer.view(lease)) + "\n" for _, lease in written]
    return len(written)


@pytest.mark.parametrize(
    ("settings", "are_any_plain"),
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
def test_a_plain_line_is_what_the_view_would_be(settings, are_any_plain):
    assert bool(count_plain(generate(Recipe(leases=150, projects=2), 4, []), **settings)) == are_any_plain


def test_odd_but_plain_requests_are_written_alike():
    requests = [ask(duration=5, name='"é\\😀', preemptible=False), ask(duration=5, runtime=9, resources={"cpu": 0.5})]
    assert count_plain([(0, request) for request in requests]) == 2


@pytest.mark.parametrize("name", EXTRAS)
def test_a_request_with_anything_more_is_left_to_the_view(name):
    assert not count_plain([(0, ask(duration=5)._replace(**{name: EXTRAS[name]}))])
