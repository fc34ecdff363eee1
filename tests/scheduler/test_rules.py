"""where, spread, together and exclusive."""

from collections import Counter

import pytest

from haizead.model.booking import FOREVER
from haizead.model.outage import Outage
from haizead.model.refusals import ChangeRefusedError
from haizead.scheduler.admission.updates import resized
from tests.support import checker
from tests.support.brute_force import verdicts
from tests.support.scenarios import SteppedManager, ask, identical_hosts, simulate, spans

RESOURCES = {"cpu": 4, "memory": 8192}
GPU_WORKER = {"groups": [{"vms": 1}, {"resources": {"gpu": 1}}]}
RACKS = [
    {"names": "a[1-2]", "resources": RESOURCES, "labels": {"rack": "r1"}},
    {"names": "b[1-3]", "resources": RESOURCES, "labels": {"rack": "r2", "gpu_model": "a100"}},
    {"names": "spare", "resources": RESOURCES},
]


def hosts_of(lease, run=-1):
    return dict(checker.vms_on(checker.steps(lease, "vm")[run]["hosts"]))


@pytest.mark.parametrize("kind", [{}, {"start": "now"}, {"start": 50}, {"deadline": 900}], ids=str)
@pytest.mark.parametrize(
    ("rules", "hosts"),
    [
        ({"where": {"gpu_model": "a100"}}, {"b1": 2}),
        ({"where": {"rack": ["r1", "r2"], "host": "a2,spare"}}, {"a2": 2}),
        ({"spread": "host"}, {"a1": 1, "a2": 1}),
        ({"spread": "Rack"}, {"a1": 1, "b1": 1}),
        ({"vms": 9, "together": "rack"}, {"b1": 4, "b2": 4, "b3": 1}),
        ({"vms": 3, "together": "rack", "spread": "host"}, {"b1": 1, "b2": 1, "b3": 1}),
    ],
    ids=str,
)
def test_every_kind_of_lease_goes_where_its_rules_say(kind, rules, hosts):
    (lease,) = simulate([{"vms": 2, "duration": 100} | kind | rules], RACKS)
    assert hosts_of(lease) == hosts


def test_a_groups_rules_are_among_its_own_vms_and_the_leases_among_all():
    groups = [{"vms": 1, "where": {"gpu_model": "a100"}, "exclusive": True}, {"vms": 2, "together": "host"}]
    lease, other = simulate(
        [{"groups": groups, "together": "rack", "duration": 100}, {"vms": 18, "duration": 100}], RACKS
    )
    checker.assert_sound([lease, other], RACKS)
    assert (other["start"], lease["groups"][1]["together"], lease["together"]) == (0, "host", "rack")


def test_an_exclusive_lease_waits_for_an_empty_host_and_keeps_it():
    leases = simulate(
        [{"duration": 100}, {"duration": 100, "exclusive": True}, {"duration": 300}],
        identical_hosts(1, cpu=4),
        suspension="none",
    )
    assert spans(leases) == [(0, 100), (100, 200), (200, 500)]


def test_other_bookings_are_moved_off_the_only_hosts_that_will_do():
    scheduler = SteppedManager(RACKS)
    scheduler.submit(start=100, duration=100, vms=8)
    lease = scheduler.submit(start=100, duration=100, vms=2, where={"rack": "r1"}, exclusive=True, spread="host")
    assert (hosts_of(lease), hosts_of(scheduler.view(1)).keys() & {"a1", "a2"}) == ({"a1": 1, "a2": 1}, set())


def test_only_what_is_on_its_hosts_is_preempted_and_a_victim_resumes_by_its_own_rules():
    full = {"duration": 1000, "resources": {"cpu": 4}}
    victim = full | {"where": {"host": "a1,b3"}}
    requests = [victim, full, {"arrival": 10, "start": 200, "where": {"host": "a1"}} | full]
    victim, bystander, _ = simulate(requests, RACKS)
    assert (hosts_of(victim, 0), hosts_of(victim), spans([bystander])) == ({"a1": 1}, {"b3": 1}, [(0, 1000)])


def test_a_reservation_that_loses_a_host_heals_within_its_rules():
    scheduler = SteppedManager(RACKS)
    scheduler.submit(start=100, duration=100, vms=2, together="rack", spread="host")
    scheduler.manager.hosts.set_health(1, "lost")
    assert hosts_of(scheduler.view(1)) == {"b1": 1, "b2": 1}


def test_a_change_and_an_offer_keep_to_the_rules():
    scheduler = SteppedManager(RACKS)
    scheduler.submit(start=100, duration=100, vms=2, spread="host", where={"rack": "r2"})
    with pytest.raises(ChangeRefusedError) as refusal:
        scheduler.manager.control.amend(scheduler.leases[1], resized(scheduler.leases[1].request, 5))
    assert refusal.value.most_vms == 3
    whole_rack = ask(vms=3, duration=150, together="rack", spread="host", exclusive=True)
    assert scheduler.manager.requests.earliest_start(whole_rack, 0) == 200


def test_new_labels_move_a_plan_and_leave_running_vms_alone():
    scheduler = SteppedManager(RACKS)
    for start in (0, 500):
        scheduler.submit(start=start, duration=100, where={"rack": "r1"})
    scheduler.submit(duration=100, where={"gpu_model": "a100"})
    scheduler.restart(
        [group | {"labels": {"rack": rack}} for group, rack in zip(RACKS, ("r9", "r9", "r1"), strict=True)]
    )
    scheduler.run_until(700)
    leases = [*map(scheduler.view, (1, 2, 3))]
    assert [(lease["state"], *hosts_of(lease)) for lease in leases] == [
        ("done", "a1"),
        ("done", "spare"),
        ("done", "b1"),
    ]


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ({"where": {"gpu_modle": "a100"}}, "No host has a label gpu_modle; did you mean gpu_model?"),
        ({"spread": "zone"}, "No host has a label zone; the site has rack, gpu_model, host."),
        ({"where": {"gpu_model": ["a100", "A10"]}}, "No host is gpu_model: A10; did you mean a100?"),
        ({"where": {"host": "spar"}}, "No host is host: spar; did you mean spare?"),
        (
            {"vms": 2, "spread": "rack", "together": "rack"},
            "Its rules spread: rack and together: rack contradict each other.",
        ),
        (
            {"vms": 2, "spread": "rack", "together": "host"},
            "Its rules spread: rack and together: host contradict each other.",
        ),
        (
            {"where": {"rack": "r1", "gpu_model": "a100"}},
            "Even the empty site holds no VM. Of 6 hosts, 3 are not gpu_model: a100, 3 are not rack: r1.",
        ),
        (
            {"vms": 3, "spread": "rack"},
            "Even the empty site holds at most 2 of the 3 VMs with spread: rack. Of 6 hosts, 1 has no label rack.",
        ),
        (
            {"vms": 5, "together": "host"},
            "Even the empty site holds at most 4 of the 5 VMs with together: host.",
        ),
        (
            {"groups": [{"vms": 2}, {"vms": 1}], "spread": "rack"},
            "With spread: rack its 3 VMs need as many values of rack, and their hosts have 2.",
        ),
        (
            {"groups": [{"where": {"rack": "r1"}}, {"where": {"rack": "r2"}}], "together": "rack"},
            "No way was found to fit these groups of VMs on the site together under their rules, even when it is "
            "empty.",
        ),
    ],
)
def test_rules_that_cannot_hold_are_refused_at_once_with_the_cause(rules, reason):
    lease = SteppedManager(RACKS).submit(duration=100, **rules)
    assert (lease["state"], lease["reason"]) == ("rejected", reason)


def test_a_refusal_counts_the_hosts_by_cause():
    scheduler = SteppedManager(RACKS)
    scheduler.submit(start=0, duration=500, vms=2, spread="host", resources={"memory": 8000}, where={"rack": "r2"})
    scheduler.manager.hosts.add_window(Outage(1 << 4, 0, 300), "new fans")
    lease = scheduler.submit(start=100, duration=100, where={"gpu_model": "a100"})
    assert lease["reason"].endswith(
        " Of 6 hosts, 3 are not gpu_model: a100, 1 is in maintenance (new fans), 2 lack memory."
    )
    assert lease["earliest_start"] == 300


def test_rules_that_change_nothing_leave_whole_hosts_to_be_counted():
    site = SteppedManager(4).manager.site
    assert site.demand_of(
        ask(vms=2, duration=1, spread="host", exclusive=True, where={"host": "node[1-4]"})
    ).whole_hosts


@pytest.mark.parametrize("prediction", ["none", "recent"])
@pytest.mark.parametrize("order", ["arrival", "shortest"])
@pytest.mark.parametrize(
    "special", [{"resources": {"gpu": 1}}, {"where": {"kind": "gpu"}}, GPU_WORKER], ids=["resource", "label", "group"]
)
def test_a_lease_that_waits_for_the_gpu_host_does_not_starve_one_that_waits_for_the_others(special, order, prediction):
    gpu = {"names": "gpu", "resources": {"cpu": 1, "memory": 1024, "gpu": 1}, "labels": {"kind": "gpu"}}
    requests = [each | {"duration": 86400} for each in ({"resources": {"gpu": 1}}, special)] + [
        {"arrival": 2, "duration": each} for each in (1000, 1300)
    ]
    requests += [{"arrival": 3, "vms": 2, "duration": 100}]
    requests += [{"arrival": 500 * turn, "duration": 1000} for turn in range(1, 97)]
    leases = simulate(
        requests, [*identical_hosts(2), gpu], suspension="none", backfill_order=order, prediction=prediction
    )
    assert (leases[4]["start"], leases[1]["start"]) == (1302, 86400)


def test_a_lease_that_needs_the_gpu_host_too_books_it_ahead_of_nobody():
    gpu = {"names": "gpu", "resources": {"cpu": 1, "memory": 1024, "gpu": 1}}
    requests = [{"resources": {"gpu": 1}, "duration": 1000}] * 3 + [{"vms": 3, "duration": 50_000}]
    leases = simulate(requests, [*identical_hosts(2), gpu], suspension="none")
    assert [lease["start"] for lease in leases] == [0, 1000, 2000, 3000]


@pytest.mark.parametrize(("cpu", "vms"), [(1, 8), (0.6, 9)], ids=["by the totals", "only by packing"])
def test_groups_that_must_be_together_find_the_one_rack_that_holds_them_all(cpu, vms):
    sizes = [12] * 12 + [20]
    hosts = [
        {"names": f"r{n}h[1-{size}]", "resources": {"cpu": 1, "memory": 1024}, "labels": {"rack": n}}
        for n, size in enumerate(sizes)
    ]
    (lease,) = simulate(
        [{"groups": [{"vms": vms, "resources": {"cpu": cpu}}] * 2, "together": "rack", "duration": 9}], hosts
    )
    assert {host.partition("h")[0] for host in hosts_of(lease)} == {"r12"}


def test_leases_whose_label_has_gone_resume_where_they_lie_or_wait_for_it():
    scheduler = SteppedManager(RACKS)
    for vms in (8, 1):
        scheduler.submit(vms=vms, duration=1000, where={"rack": "r1"})
    scheduler.restart([group | {"labels": {}} for group in RACKS])
    scheduler.submit(start=500, duration=100, vms=24)
    scheduler.run_until(3000)
    assert (scheduler.view(1)["state"], hosts_of(scheduler.view(1))) == ("done", {"a1": 4, "a2": 4})
    assert scheduler.manager.view.why_waiting(scheduler.leases[2]).startswith(
        "The site has changed. No host has a label rack"
    )
    scheduler.restart(RACKS)
    scheduler.run_until(3001)
    assert scheduler.view(2)["state"] == "active"


def test_each_group_reads_from_its_own_input_hosts():
    hosts = identical_hosts(3, cpu=2, memory=4096, disk_bandwidth=10, network_bandwidth=10)
    reader = {"resources": {"disk_bandwidth": 8, "network_bandwidth": 8}}
    groups = [reader | {"input_hosts": "node3", "where": {"host": "node1"}}, reader, {"vms": 1}]
    (lease,) = simulate([{"groups": groups, "input_hosts": "node2", "duration": 100}], hosts)
    (run,) = checker.steps(lease, "vm")
    assert (run["group_hosts"][:2], run["reads_from"]) == ([{"node1": 1}, {"node2": 1}], {"node3": 1})


def test_a_lease_with_rules_waits_out_a_drain_of_its_hosts_and_holds_up_nobody():
    scheduler = SteppedManager(RACKS, backfilling="off")
    scheduler.manager.hosts.set_drain(0b11, Outage(0b11, 0, FOREVER))
    scheduler.submit(duration=100, where={"rack": "r1"})
    assert scheduler.submit(duration=100)["state"] == "active"
    scheduler.manager.hosts.set_drain(0b11, None)
    scheduler.run_until(1)
    assert scheduler.view(1)["state"] == "active"


@pytest.mark.parametrize("cases", [40, pytest.param(1000, marks=pytest.mark.slow)])
def test_admission_agrees_with_trying_every_placement(cases):
    found = [verdicts(seed) for seed in range(cases)]
    outcomes = Counter(verdict for case in found for verdict in case)
    print(outcomes, "cases with a miss:", sum((False, True) in case for case in found))
    assert not outcomes[True, False], "it accepts what cannot be"
    assert outcomes[False, False] > cases
    assert outcomes[False, True] <= 0.01 * outcomes.total()
