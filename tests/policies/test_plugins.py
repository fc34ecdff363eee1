import json

import pytest

from haizead.config.files import load_config
from haizead.formats.errors import InputError
from tests.support.checker import assert_sound
from tests.support.processes import ROOT, run
from tests.support.scenarios import SteppedManager, config_of, identical_hosts, simulate, timeline


def test_the_worked_example_shortens_waits(tmp_path):
    folder, waits = ROOT / "etc/plugins", []
    for options in ([], ["--config", folder / "haizea.yaml"]):
        result = run("haizead", "simulate", ROOT / "etc/workloads/week.swf", *options, "--out", tmp_path)
        assert (result.returncode, result.stderr) == (0, "")
        waits.append(json.loads((tmp_path / "summary.json").read_text())["mean_wait"])
    assert waits[1] < waits[0]


@pytest.mark.parametrize(("policy", "hosts"), [("tight", "node2"), ("first", "node1"), ("greedy", "node3")])
def test_host_selection(policy, hosts):
    """Host 1 is a quarter full, host 2 half full and host 3 empty."""
    scheduler = SteppedManager(identical_hosts(3, cpu=4, memory=4096), host_selection="first")
    for cpu, duration in [(1, 1000), (3, 10), (2, 1000)]:
        scheduler.submit(duration=duration, resources={"cpu": cpu}, preemptible=False)
    scheduler.run_until(10)
    scheduler.restart(host_selection=policy)
    assert timeline(scheduler.submit(duration=100))[0][3] == hosts


def test_greedy_shuns_preemptible_leases_and_hosts_that_are_about_to_change():
    hosts, small = identical_hosts(2, cpu=8, memory=8192), {"duration": 1000, "resources": {"cpu": 1}}
    crowded = simulate(
        [small, small | {"start": "now", "arrival": 1}, small | {"arrival": 2}], hosts, host_selection="greedy"
    )
    changing = simulate([small | {"start": 100}, small | {"start": 900}, small], hosts, host_selection="greedy")
    assert [[timeline(lease)[0][3] for lease in leases] for leases in (crowded, changing)] == [
        ["node1", "node2", "node2"]
    ] * 2


def test_an_admission_policy_gives_its_reason():
    reservation, batch = simulate([{"start": 5, "duration": 1}, {"duration": 1}], admission="no-reservations")
    assert (reservation["reason"], batch["state"]) == ("This site takes no reservations.", "done")


@pytest.mark.parametrize(
    "how",
    [
        "raises",
        "exits",
        "cancelled",
        "unprintable",
        "meddles",
        "nonsense",
        "repeats",
        "nothing",
        "nan",
        "stops halfway",
    ],
)
@pytest.mark.parametrize(
    "role", ["admission", "queue_order", "host_selection", "victim_selection", "pricing", "ranking"]
)
def test_a_broken_plugin_breaks_no_promise(role, how):
    broken = {"use": "tests.support.policies:Broken", "options": {"how": how}}
    settings = {
        "pricing": {"pricing": {"policy": broken, "rate": 1}},
        "ranking": {"queue_order": "auction", "auction": {"ranking": broken}},
    }.get(role, {role: broken})
    scheduler = SteppedManager(**settings)
    for fields in [{"vms": 2}] * 5 + [{"start": 500, "vms": 3}] + [{"deadline": 90_000, "bid": 99}] * 2:
        scheduler.submit(duration=1000, **fields)
    scheduler.run_until(1)
    complaints = scheduler.manager.policies.take_policy_errors()
    scheduler.restart()
    scheduler.run_until(100_000)
    leases = [scheduler.view(key) for key in scheduler.leases]
    assert {lease["state"] for lease in leases} == {"rejected" if role == "admission" else "done"}
    assert_sound(leases, identical_hosts(4), config_of().in_force())
    complaints += scheduler.manager.policies.take_policy_errors()
    assert f"The {role} policy tests.support.policies:Broken failed" in complaints[0]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("scheduling.queue_order=nowhere:Thing", "queue_order: nowhere:Thing cannot be loaded: ModuleNotFoundError"),
        ("pricing.policy=tests.support.policies:Shuffle", "has no method price"),
        ("pricing.policy={use: random, options: {lest: 1}}", "random has no option 'lest'"),
        ("scheduling.host_selection={use: tight, options: {a: 1}}", "takes no options"),
        ("scheduling.admission=a b:c", "named module:Class"),
        ("auction.ranking=tsar", "did you mean 'tsra'"),
    ],
)
def test_a_policy_that_cannot_be_loaded_is_named_at_the_start(setting, message):
    with pytest.raises(InputError, match=message):
        load_config(None, [setting]).settings()


def test_a_host_policy_is_not_asked_about_a_lease_that_cannot_fit(monkeypatch):
    asked = []
    monkeypatch.setattr("haizead.policies.hosts.First.order", lambda _, hosts, lease: asked.append(lease.id) or hosts)
    scheduler = SteppedManager(identical_hosts(2, cpu=3, memory=4096), host_selection="first", backfilling="off")
    scheduler.submit(duration=100, resources={"cpu": 2})
    scheduler.submit(duration=100, resources={"cpu": 2})
    waiting = scheduler.submit(
        duration=100, groups=[{"resources": {"cpu": 0.5, "memory": 2560}}, {"resources": {"cpu": 1.5}}]
    )
    assert (waiting["state"], asked) == ("queued", [1, 2])
