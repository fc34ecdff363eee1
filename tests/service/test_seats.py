"""Seats, check-in, and booking for another."""

from ipaddress import IPv4Network

import pytest

from haizead.drivers.naming import Naming
from haizead.drivers.specs import GuestSettings, vm_spec
from haizead.features.disks.homes import homes_of
from haizead.formats.values import iso_time
from tests.support.in_process_daemon import PROJECTS, USERS
from tests.support.keys import public_key

SETTINGS = {"hosts": 3, "now": 100, "projects": PROJECTS, "users": USERS}
CLASS = {"project": "red", "seats": ["neighbour", "student"], "duration": 60}
DAILY = {"start": iso_time(200), "repeat": {"rule": "FREQ=DAILY;COUNT=3", "zone": "UTC"}}
GUESTS = GuestSettings("multicast", IPv4Network("10.77.0.0/16"), False, False, (), 10)


def with_users(daemon):
    daemon.by = lambda who, method, **fields: daemon.call(method, daemon.as_user(who), **fields)
    daemon.orders = {}
    daemon.carry_out = lambda action, carry_out=daemon.carry_out: (
        daemon.orders.update({action.verb: daemon._supervisor.order_for(action)}) or carry_out(action)
    )
    return daemon


@pytest.fixture
def site(daemon_of):
    return with_users(daemon_of(**SETTINGS))


def boots(site):
    """By seat: the number of its disk, and whether that is made anew."""
    order = site.orders["start"]
    numbers = [order.disk_of(vm.id).number for vm in order.vms]
    are_new = [not order.reuses_disks or number in order.blank_disks for number in numbers]
    return dict(zip(order.request.seats, zip(numbers, are_new, strict=True), strict=True))


def test_a_student_is_told_nothing_of_other_seats_or_leases(site):
    site.by("teacher", "lease.create", **CLASS, start="now")
    site.by("member", "lease.create", duration=60, name="private")
    site.by("teacher", "lease.create", **CLASS | {"seats": ["neighbour"]})
    site.by("neighbour", "machine.power", id=1, action="off")
    calls = [(name, {}) for name in ("lease.list", "lease.queue", "events.since", "site.calendar", "site.usage")]
    calls += [(name, {}) for name in ("disks.list", "user.list", "get_leases")] + [("lease.credentials", {"id": 1})]
    seen = str([site.by("student", name, **fields) for name, fields in calls])
    assert [word for word in ("neighbour", "private'", "vm1", "vm2") if word in seen] == ["vm2"]
    mine = site.by("student", "lease.get", id=1)
    assert (mine["usable"], [each["seat"] for each in mine["machines"]], "changes" in mine) == (
        True,
        ["student"],
        False,
    )
    assert not site.by("teacher", "lease.get", id=1)["usable"]
    assert [lease["id"] for lease in site.by("student", "lease.list")["leases"]] == [1]
    assert {site.by("student", "machine.log", id=1, machine=name) for name in (1, "neighbour", "nobody")} == {403}


def test_seats_share_no_key_and_each_gets_its_users_own(site):
    site.by("student", "key.add", key=public_key("student"))
    site.by("teacher", "lease.create", **CLASS, start="now")
    order, secrets = site.orders["start"], {}
    theirs, ours = (vm_spec(GUESTS, Naming("x"), order, vm, 1, None) for vm in order.vms)
    for user in ("teacher", "neighbour", "student"):
        secrets[user] = site.by(user, "lease.credentials", id=1)
    assert len({ours.keys.lease.public, theirs.keys.lease.public, order.keys.login_key().public}) == 3
    assert ours.ssh_key.splitlines() == [public_key("student"), order.keys.login_key().public]
    assert theirs.ssh_key == order.keys.login_key().public
    assert [len(each["machines"]) for each in secrets.values()] == [2, 1, 1]


def test_each_seat_keeps_its_disk_as_others_come_and_go(site):
    site.by("teacher", "lease.create", **CLASS, **DAILY, disks="work")
    site.skip_to(210)
    assert boots(site) == {"neighbour": (1, True), "student": (2, True)}
    assert site.by("teacher", "seat.add", id=1, seats=["member"])["changed"] == [2, 3]
    site.by("teacher", "seat.remove", id=2, seats=["neighbour"])
    site.by("teacher", "seat.add", id=3, seats=["neighbour"])
    assert site.by("teacher", "seat.reset", id=2, seat="student") == 409
    site.skip_to(86400 + 210)
    assert boots(site) == {"student": (2, False), "member": (3, True)}
    assert set(homes_of(site.engine.manager, site.runtime.lookup, "1")) == {1, 2, 3}
    site.skip_to(86400 + 300)
    site.by("teacher", "seat.reset", id=1, seat="student")
    assert set(homes_of(site.engine.manager, site.runtime.lookup, "1")) == {1, 3}
    site.skip_to(2 * 86400 + 210)
    assert boots(site) == {"student": (2, True), "member": (3, False), "neighbour": (1, False)}


def test_a_seat_whose_first_boot_is_called_off_keeps_no_disk(daemon_of):
    site = with_users(daemon_of(**SETTINGS, boot_time=10))
    site.by("teacher", "lease.create", **CLASS, **DAILY, disks="work")
    site.skip_to(300)
    site.by("teacher", "seat.add", id=2, seats=["member"])
    site.is_instant = False
    site.skip_to(86400 + 195)
    assert set(homes_of(site.engine.manager, site.runtime.lookup, "1")) == {1, 2, 3}
    site.by("teacher", "lease.cancel", id=2)
    site.skip_to(86400 + 300)
    assert set(homes_of(site.engine.manager, site.runtime.lookup, "1")) == {1, 2}
    site.skip_to(2 * 86400 + 210)
    assert boots(site) == {"neighbour": (1, False), "student": (2, False), "member": (3, True)}


def test_nobody_but_a_manager_boots_a_classs_disks(site):
    site.by("teacher", "lease.create", **CLASS, start="now", disks="work")
    site.wait(61)
    assert site.by("owner", "lease.create", vms=2, duration=9, disks="work") == 403
    assert site.by("owner", "disks.remove", name="work") == 403
    assert site.by("teacher", "lease.create", project="red", vms=2, duration=9, disks="work") == 400
    site.by("teacher", "lease.create", **CLASS | {"seats": ["student"]}, disks="work")
    assert boots(site) == {"student": (2, False)}


def test_a_latecomer_gets_the_weeks_that_have_room(site):
    site.by("teacher", "lease.create", **CLASS, **DAILY)
    site.by("owner", "lease.create", duration=60, start=iso_time(86400 + 200))
    outcome = site.by("teacher", "seat.add", id=1, seats=["member"])
    assert (outcome["changed"], [each["id"] for each in outcome["unchanged"]]) == ([1, 3], [2])
    assert site.by("teacher", "seat.add", id=1, seats=["other"]) == 400
    site.by("teacher", "seat.remove", id=1, seats=["student", "neighbour"])
    assert [each["state"] for each in site.by("teacher", "lease.list", series=1, state="all")["leases"]] == [
        *("scheduled", "cancelled", "scheduled")
    ]


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"vms": 2}, "leave out vms"), ({"seats": ["student", "Student"]}, "twice"), ({"seats": ["dean"]}, "not in red")],
)
def test_bad_seats_are_refused(site, fields, message):
    assert site.by("teacher", "lease.create", **CLASS | fields) == 400
    assert message in site.complaint


def test_a_lease_for_another_is_theirs(site):
    asked = {"project": "red", "duration": 60, "for_user": "student", "request_id": "k"}
    lease = site.by("teacher", "lease.create", **asked)
    assert (lease["user"], lease["changes"][0]["by"], site.by("teacher", "lease.create", **asked)["id"]) == (
        *("student", "teacher", 1),
    )
    assert site.by("student", "machine.log", id=1) == {"text": ""}
    assert [site.by("student", "lease.update", id=1, extend_by=60), site.by("neighbour", "lease.get", id=1)] == [
        403
    ] * 2


def test_a_lease_that_nobody_turns_up_to_gives_its_room_to_the_queue(site):
    for check_in in (20, 25):
        site.by("owner", "lease.create", duration=600, start=iso_time(2000), check_in=check_in)
    assert site.by("owner", "lease.check_in", id=2) == 409
    site.skip_to(2010)
    site.by("owner", "lease.create", vms=2, duration=60)
    site.by("owner", "lease.check_in", id=2)
    site.skip_to(2050)
    absent, present, queued = site.by("owner", "lease.list", state="all")["leases"]
    assert (absent["state"], absent["end"], queued["start"]) == ("done", iso_time(2020), iso_time(2020))
    assert (present["state"], present["checked_in"]) == ("active", iso_time(2010))


def test_a_check_in_does_not_move_with_its_lease(site):
    site.by("owner", "lease.create", duration=600, start=iso_time(200), check_in=20)
    assert "checked_in" in site.by("owner", "lease.check_in", id=1)
    assert "checked_in" not in site.by("owner", "lease.update", id=1, start=iso_time(90_000))


def test_a_seat_may_be_named_by_digits(daemon):
    daemon.call("lease.create", duration=60, seats=["20231234", "1"])
    machines = daemon.call("machine.power", id=1, machine="1", action="off")["machines"]
    assert [machine["state"] for machine in machines] == ["running", "off"]
    assert daemon.call("machine.log", id=1, machine="20231234") == {"text": ""}


def test_the_daemons_own_downtime_is_no_absence(site, daemon_of):
    site.by("owner", "lease.create", duration=600, start="now", check_in=20)
    daemon = daemon_of(**SETTINGS | {"now": 300})
    daemon.skip_to(400)
    assert daemon.call("lease.get", id=1)["end"] == iso_time(320)


def test_a_projects_check_in_is_for_leases_whose_start_is_known(daemon_of):
    daemon = daemon_of(projects={"lab": {"check_in": 30}, "red": {"parent": "lab"}})
    asked = {"start": "now"}, {}, {"start": iso_time(500), "check_in": 5}
    found = [daemon.call("lease.create", duration=60, project="red", **each).get("check_in") for each in asked]
    assert found == [30, None, 5]
