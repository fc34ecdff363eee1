"""Where money meets preemption, changes, the queue and a budget's dates."""

import pytest

from haizead.formats.values import iso_time
from tests.support.scenarios import identical_hosts, simulate

HOUR, DAY = 3600, 86_400
TEN_AN_HOUR = {"policy": "fair", "rate": 10}
A_SECOND_EACH = {"policy": "fair", "rate": 3600}
GPU = {"resources": {"gpu": 1}}
GPU_HOST = [{"names": "node1", "resources": {"cpu": 8, "memory": 8192}, "devices": {"gpu": ["0000:3b:00.0"]}}]


def now_of(daemon):
    return int(daemon.clock.seconds())


def usage_of(daemon, project="default"):
    projects = daemon.call("site.usage", start=iso_time(0))["projects"]
    return next(each for each in projects if each["project"] == project)


def budget_of(**budget):
    return {"default": {"budget": budget}}


def preempt_oneself_and_shorten(daemon, hours, **fields):
    """Returns the lease, which has run for all but 72 s."""
    lease = daemon.call("lease.create", duration=hours * HOUR, disks="work", **fields)
    daemon.skip_to(now_of(daemon) + hours * HOUR - 72)
    daemon.call("lease.create", duration=1, start="now", **fields)
    assert daemon.call("lease.update", id=lease["id"], duration=1)["state"] == "queued"
    daemon.skip_to(now_of(daemon) + 10)
    return daemon.call("lease.get", id=lease["id"])


@pytest.mark.parametrize(("refund", "charges"), [(None, 450), (1, 449)])
def test_a_lease_that_its_project_preempts_pays_for_its_time_though_it_is_shortened(daemon_of, refund, charges):
    daemon = daemon_of(GPU_HOST, pricing=TEN_AN_HOUR | {"refund": refund})
    assert [preempt_oneself_and_shorten(daemon, 9, **GPU)["state"] for _ in range(5)] == ["done"] * 5
    assert usage_of(daemon)["charges"] == pytest.approx(charges, abs=0.03)


def test_preempting_oneself_gets_no_time_beyond_a_budget(daemon_of):
    daemon = daemon_of(GPU_HOST, projects=budget_of(cpu_hours=100))
    key = daemon.call("lease.create", duration=10 * HOUR, resources={"cpu": 8, "gpu": 1}, disks="work")["id"]
    for _ in range(20):
        daemon.skip_to(now_of(daemon) + 2 * HOUR)
        daemon.call("lease.create", duration=1, start="now", **GPU)
    use, lease = usage_of(daemon), daemon.call("lease.get", id=key)
    assert use["cpu_hours"] == pytest.approx(32, abs=0.01)
    assert (lease["state"], "expected_start" in lease) == ("queued", False)
    assert "It waits for its budget. It needs 80 CPU-hours, and project default has 68 left" in lease["reason"]
    assert daemon.call("lease.update", id=key, duration=8 * HOUR)["id"] == key
    daemon.skip_to(now_of(daemon) + DAY)
    use = usage_of(daemon)
    assert use["cpu_hours"] == use["budget"]["cpu_hours"]["spent"] == pytest.approx(96, abs=0.01)


def test_a_request_shows_what_its_projects_lease_will_pay_more(daemon_of):
    daemon = daemon_of(1, suspension="none", pricing=A_SECOND_EACH, projects={"red": {}, "blue": {}})
    daemon.call("lease.create", duration=100, project="red")
    asked = {"duration": 5, "start": iso_time(60)}
    assert "further_cost" not in daemon.call("lease.create", project="blue", dry_run=True, **asked)
    quote = daemon.call("lease.create", project="red", dry_run=True, **asked)
    assert (quote["price"], quote["further_cost"], quote["total_cost"]) == (5, 60, 65)
    assert daemon.call("lease.create", project="red", max_cost=64, **asked) == 409
    assert daemon.call("lease.get", id=1)["price"] == 100
    daemon.call("lease.create", project="red", max_cost=65, **asked)
    assert daemon.call("lease.update", id=2, start=iso_time(70))["further_cost"] == 70
    daemon.skip_to(500)
    assert (daemon.call("lease.get", id=1)["price"], usage_of(daemon, "red")["charges"]) == (170, 175)


def test_a_deadline_lease_is_not_preempted_by_its_project_beyond_the_budget(daemon_of):
    daemon = daemon_of(1, suspension="none", projects=budget_of(cpu_hours=1.5))
    daemon.call("lease.create", duration=HOUR, deadline=iso_time(DAY))
    daemon.skip_to(3000)
    assert "of its budget of 1.5" in daemon.call("lease.create", duration=1, start="now")["reason"]


FAMILY = {"lab": {}, "red": {"parent": "lab"}, "green": {"parent": "lab"}, "blue": {}}
MEMBERS = {name: {"projects": ["lab", "blue"]} for name in ("ada", "ben")}


@pytest.mark.parametrize(
    ("victim", "preemptor", "user", "further_cost"),
    [
        ("lab", "red", "ben", 60),
        ("red", "lab", "ben", 60),
        ("red", "green", "ada", 60),
        ("red", "blue", "ada", 60),
        ("red", "green", "ben", 0),
        ("red", "blue", "ben", 0),
    ],
)
def test_no_try_is_free_that_a_parent_a_child_or_the_same_user_stops(daemon_of, victim, preemptor, user, further_cost):
    projects = FAMILY | {"lab": {"budget": {"cpu_hours": 1}}}
    daemon = daemon_of(1, suspension="none", pricing=A_SECOND_EACH, projects=projects, users=MEMBERS)
    daemon.call("lease.create", daemon.as_user("ada"), duration=100, project=victim)
    lease = daemon.call("lease.create", daemon.as_user(user), duration=5, start=iso_time(60), project=preemptor)
    assert lease.get("further_cost", 0) == further_cost
    daemon.skip_to(500)
    assert daemon.call("lease.get", id=1)["charge"] == 100 + further_cost
    spent = usage_of(daemon, "lab")["budget"]["cpu_hours"]["spent"] * HOUR
    assert spent == pytest.approx(100 + further_cost + (0 if preemptor == "blue" else 5), abs=0.01)


def test_a_deadline_lease_is_not_preempted_beyond_its_budget_from_its_users_other_project(daemon_of):
    projects = FAMILY | {"red": {"parent": "lab", "budget": {"cpu_hours": 1.5}}}
    daemon = daemon_of(1, suspension="none", projects=projects, users=MEMBERS)
    daemon.call("lease.create", daemon.as_user("ada"), duration=HOUR, deadline=iso_time(DAY), project="red")
    daemon.skip_to(3000)
    asked = {"duration": 1, "start": "now", "project": "blue"}
    assert "project red has 0.5 left" in daemon.call("lease.create", daemon.as_user("ada"), **asked)["reason"]
    assert daemon.call("lease.create", daemon.as_user("ben"), **asked)["state"] == "scheduled"


def test_a_project_does_not_pay_again_when_a_drain_moves_its_reservation_onto_its_lease(daemon_of):
    daemon = daemon_of(2, suspension="none", pricing=A_SECOND_EACH)
    daemon.call("lease.create", duration=100)
    (host,) = daemon.call("lease.create", duration=5, start=iso_time(60))["reservations"][0]["hosts"]
    daemon.call("host.drain", name=host)
    daemon.skip_to(500)
    lease = daemon.call("lease.get", id=1)
    assert (lease["end"], lease["price"], lease["charge"]) == (iso_time(165), 100, 100)


def test_a_stop_that_outlives_the_request_that_caused_it_is_still_paid_for(daemon_of):
    daemon = daemon_of(1, suspension="none", pricing=A_SECOND_EACH, projects={"red": {}, "blue": {}})
    daemon.call("lease.create", duration=100, project="red")
    daemon.call("lease.create", duration=1, start=iso_time(10), project="blue")
    daemon.call("lease.create", duration=1, start=iso_time(90), project="red")
    daemon.call("lease.cancel", id=2)
    assert daemon.call("lease.get", id=1)["price"] == 190
    daemon.skip_to(500)
    assert daemon.call("lease.get", id=1)["charge"] == 190


@pytest.mark.parametrize(("cancelled", "kept", "charge"), [("blue", "red", 380), ("red", "blue", 200)])
def test_a_stop_is_put_down_to_the_request_that_still_needs_it(daemon_of, cancelled, kept, charge):
    daemon = daemon_of(2, suspension="none", pricing=A_SECOND_EACH, projects={"red": {}, "blue": {}})
    daemon.call("lease.create", duration=100, vms=2, project="red")
    for project in (cancelled, kept):
        daemon.call("lease.create", duration=1, start=iso_time(90), project=project)
    daemon.call("lease.cancel", id=2)
    daemon.skip_to(500)
    lease = daemon.call("lease.get", id=1)
    assert (lease["reservations"][0]["preempted_by"], lease["charge"]) == (3, charge)


def test_a_lease_that_fails_still_pays_for_what_its_project_threw_away(daemon_of):
    daemon = daemon_of(1, suspension="none", pricing=A_SECOND_EACH)
    daemon.call("lease.create", duration=100)
    daemon.call("lease.create", duration=1, start=iso_time(90))
    daemon.skip_to(95)
    daemon = daemon_of(identical_hosts(1, memory=1), now=95, suspension="none", pricing=A_SECOND_EACH)
    lease = daemon.call("lease.get", id=1)
    assert (lease["state"], lease["charge"]) == ("failed", 90)


def test_time_that_was_held_keeps_its_cost_when_a_change_brings_a_lower_rate(daemon_of):
    daemon = daemon_of(pricing=A_SECOND_EACH | {"refund": 1})
    daemon.call("lease.create", duration=100, start="now")
    daemon.skip_to(90)
    daemon = daemon_of(now=90, pricing={"policy": "fair", "rate": 36, "refund": 1})
    assert daemon.call("lease.update", id=1, duration=101)["price"] == 1.01
    assert daemon.call("lease.end", id=1)["charge"] == 90


@pytest.mark.parametrize("prediction", [{}, {"prediction": "recent"}])
def test_leases_that_are_queued_before_a_budgets_period_keep_to_it(daemon_of, prediction):
    projects = budget_of(cpu_hours=100, **{"from": iso_time(DAY)}) | {"other": {}}
    daemon = daemon_of(identical_hosts(1, cpu=8), projects=projects, **prediction)
    for _ in range(100):
        last = daemon.call("lease.create", duration=10 * HOUR, resources={"cpu": 8})
    assert "Its project's budget will not cover it when its turn comes." in daemon.call("lease.get", id=4)["reason"]
    expected = [lease["id"] for lease in daemon.call("lease.queue")["leases"] if "expected_start" in lease]
    assert (last["state"], expected) == ("queued", [2, 3])
    daemon.skip_to(50 * DAY)
    assert usage_of(daemon)["budget"]["cpu_hours"] == {"limit": 100, "spent": 48, "booked": 52, "left": 0}
    assert "It needs 80 CPU-hours, and project default has 52 left" in daemon.call("lease.get", id=4)["reason"]
    assert daemon.call("lease.create", duration=60, project="other")["id"] == 101
    assert daemon.call("lease.get", id=101)["state"] == "active"


def test_a_lease_that_waits_for_its_budget_starts_once_there_is_enough(daemon_of):
    daemon = daemon_of(1, now=0, projects=budget_of(cpu_hours=3))
    daemon.call("lease.create", duration=HOUR, start="now")
    daemon.call("lease.create", duration=HOUR)
    daemon.call("lease.create", duration=HOUR, start=iso_time(DAY))
    daemon = daemon_of(1, now=0, projects=budget_of(cpu_hours=2))
    daemon.skip_to(2 * HOUR)
    assert [daemon.call("lease.get", id=key)["state"] for key in (1, 2, 3)] == ["done", "queued", "scheduled"]
    daemon.call("lease.cancel", id=3)
    assert daemon.call("lease.get", id=2)["state"] == "active"


def test_a_simulation_ends_though_a_budget_keeps_a_lease_waiting():
    projects = budget_of(cpu_hours=1, **{"from": iso_time(HOUR)})
    leases = simulate([{"duration": HOUR}] * 3, 1, projects=projects)
    assert [lease["state"] for lease in leases] == ["done", "done", "queued"]


@pytest.mark.parametrize(("start", "surcharge"), [(999, 20), (1001, 20), (9000, None)])
def test_a_reservation_that_moves_pays_once_for_a_victim_that_is_not_spared(daemon_of, start, surcharge):
    daemon = daemon_of(1, pricing=A_SECOND_EACH, suspend_time=10, resume_time=10)
    daemon.call("lease.create", duration=5000)
    assert daemon.call("lease.create", duration=100, start=iso_time(1000))["surcharge"] == 20
    moved = daemon.call("lease.update", id=2, start=iso_time(start))
    assert (moved["price"], moved.get("surcharge")) == (100 + (surcharge or 0), surcharge)
    daemon.skip_to(10_000)
    assert any(verb == "suspend" for _, verb, _ in daemon.performed) == bool(surcharge)


def test_a_reservation_that_moves_after_its_victim_was_suspended_keeps_its_surcharge(daemon_of):
    daemon = daemon_of(1, pricing=A_SECOND_EACH, suspend_time=10, resume_time=10)
    daemon.call("lease.create", duration=5000)
    daemon.call("lease.create", duration=100, start=iso_time(1000))
    daemon.skip_to(995)
    assert daemon.call("lease.update", id=2, start=iso_time(9000))["surcharge"] == 20


@pytest.mark.parametrize(("refund", "charge"), [(None, 10), (0.5, 5.5), (1, 1)])
@pytest.mark.parametrize("way", [{"duration": 3601}, {"duration": 3600}, {"end": iso_time(3601)}, None])
def test_one_rule_of_refund_serves_every_way_of_giving_time_back(daemon_of, refund, charge, way):
    daemon = daemon_of(pricing={"policy": "fair", "rate": 1, "refund": refund})
    daemon.call("lease.create", duration=10 * HOUR, start="now")
    daemon.skip_to(HOUR)
    daemon.call("lease.update" if way else "lease.end", id=1, **way or {})
    daemon.wait(2)
    lease = daemon.call("lease.get", id=1)
    assert (lease["state"], lease["charge"]) == ("done", pytest.approx(charge, abs=0.001))


def test_a_refusal_for_money_offers_no_time(daemon_of):
    daemon = daemon_of(1, projects=budget_of(cpu_hours=2, until=iso_time(DAY)) | {"other": {}})
    daemon.call("lease.create", duration=HOUR, start=iso_time(HOUR))
    assert daemon.call("lease.update", id=1, duration=3 * HOUR) == 409
    assert "has 2 left of its budget of 2" in daemon.complaint
    assert "The longest that fits is 2h" in daemon.complaint
    assert "would fit from" not in daemon.complaint
    daemon.call("lease.create", duration=DAY, start=iso_time(2 * HOUR), project="other")
    too_long, too_late = (daemon.call("lease.create", duration=each, start=iso_time(3 * HOUR)) for each in ("2h", "1h"))
    assert ("of its budget" in too_long["reason"], "held by lease 2" in too_late["reason"]) == (True, True)
    assert "earliest_start" not in too_long | too_late


def test_availability_offers_no_start_that_a_budget_would_refuse(daemon_of):
    daemon = daemon_of(1, projects=budget_of(cpu_hours=2, until=iso_time(DAY)) | {"other": {}})
    assert daemon.call("site.availability", duration="2h", after=iso_time(60)) == {"earliest_start": iso_time(60)}
    too_long = daemon.call("site.availability", duration="3h")
    daemon.call("lease.create", duration=DAY, start="now", project="other")
    too_late = daemon.call("site.availability", duration="1h")
    assert "has 2 left of its budget of 2" in too_long["reason"]
    assert "by the end of project default's budget" in too_late["reason"]
    assert "earliest_start" not in too_long | too_late


@pytest.mark.parametrize("is_suspended_first", [False, True])
def test_a_budget_is_not_spent_on_the_time_for_which_the_daemon_was_down(daemon_of, is_suspended_first):
    site = {"projects": budget_of(cpu_hours=10) | {"other": {}}}
    daemon = daemon_of(1, **site)
    daemon.call("lease.create", duration=4 * HOUR)
    if is_suspended_first:
        daemon.call("lease.create", duration=60, start=iso_time(HOUR), project="other")
    daemon.skip_to(2 * HOUR)
    for _ in range(2):  # as the daemon counts it, and then as the store has it
        daemon = daemon_of(1, now=2 * DAY, **site)
        daemon.wait(60)
        use = usage_of(daemon)
        assert use["cpu_hours"] == pytest.approx(48, abs=0.1)
        assert use["budget"]["cpu_hours"] == {"limit": 10, "spent": 4, "booked": 0, "left": 6}


def test_a_lease_that_its_project_stops_pays_no_more_than_it_showed_though_the_daemon_is_late(daemon_of):
    site = {"suspension": "none", "pricing": TEN_AN_HOUR, "projects": budget_of(cpu_hours=30)}
    daemon = daemon_of(1, **site)
    daemon.call("lease.create", duration=9 * HOUR)
    daemon.call("lease.create", duration=10 * HOUR, start=iso_time(HOUR))
    assert daemon.call("lease.get", id=1)["price"] == 100
    daemon = daemon_of(1, now=8 * HOUR, **site)
    daemon.skip_to(2 * DAY)
    use = usage_of(daemon)
    assert daemon.call("lease.get", id=1)["charge"] == 100
    assert use["cpu_hours"] == pytest.approx(8 + 3 + 9, abs=0.01)
    assert use["budget"]["cpu_hours"]["spent"] == pytest.approx(1 + 3 + 9, abs=0.01)


@pytest.mark.parametrize("when", [{}, {"start": "now"}, {"start": iso_time(9 * DAY)}, {"deadline": iso_time(9 * DAY)}])
@pytest.mark.parametrize("cpu_hours", [0, 1000])
def test_nothing_is_booked_after_a_budgets_period(daemon_of, cpu_hours, when):
    daemon = daemon_of(now=2 * DAY, projects=budget_of(cpu_hours=cpu_hours, until=iso_time(DAY)))
    assert "by the end of project default's budget" in daemon.call("lease.create", duration=60, **when)["reason"]
    assert usage_of(daemon)["budget"]["cpu_hours"]["left"] == 0


def test_a_promise_outlasts_a_budget_that_is_cut_and_a_queued_lease_waits_for_a_new_one(daemon_of):
    daemon = daemon_of(1)
    daemon.call("lease.create", duration=HOUR, start="now")
    daemon.call("lease.create", duration=HOUR)
    daemon = daemon_of(1, projects=budget_of(cpu_hours=0, until=iso_time(60)))
    assert daemon.call("lease.update", id=1, duration=HOUR + 1) == 409
    assert daemon.call("lease.update", id=1, duration=HOUR - 1)["state"] == "active"
    daemon.skip_to(2 * HOUR)
    assert daemon.call("lease.get", id=1)["end"] == iso_time(HOUR - 1)
    assert "It waits for a new budget." in daemon.call("lease.get", id=2)["reason"]
    daemon = daemon_of(1, now=2 * HOUR, projects=budget_of(cpu_hours=1, **{"from": iso_time(HOUR)}))
    daemon.wait(0)
    assert daemon.call("lease.get", id=2)["state"] == "active"


def test_an_extension_into_maintenance_blames_that_and_not_the_queue_behind_it(daemon_of):
    daemon = daemon_of(1, suspension="none")
    daemon.call("lease.create", duration=HOUR, start="now")
    daemon.call("maintenance.add", hosts="node1", start=iso_time(2 * HOUR), end=iso_time(3 * HOUR), reason="fans")
    daemon.call("lease.create", duration=5 * HOUR)
    assert daemon.call("lease.update", id=1, duration=4 * HOUR) == 409
    assert "Hosts are in maintenance (fans)." in daemon.complaint
    assert "lease 2" not in daemon.complaint


def test_a_project_that_has_left_takes_no_share_from_the_others(daemon_of):
    daemon = daemon_of(1, projects={"red": {}, "blue": {}, "gone": {}})
    daemon.call("lease.create", duration=HOUR, project="gone")
    daemon.skip_to(2 * HOUR)
    daemon = daemon_of(1, now=2 * HOUR, projects={"red": {}, "blue": {}})
    assert [usage_of(daemon, name)["share"] for name in ("red", "blue", "gone")] == [0.5, 0.5, 0]
