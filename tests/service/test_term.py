"""A whole term on a fake clock, with a bill that is worked out here from the timetable alone."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.scenarios import identical_hosts

BERLIN = ZoneInfo("Europe/Berlin")
TUESDAYS = [date(2031, 2, 4) + timedelta(weeks=week) for week in range(12)]  # the clocks change before the ninth
HOLIDAY, CLASH, NO_SHOW, DROPOUT, LATECOMER, RESTART, RELEASED = 9, 4, 2, 3, 6, 7, 10
STUDENTS = [f"student{number:02}" for number in range(1, 31)]
SITE = {
    "hosts": identical_hosts(4, cpu=16, memory=32768),
    "projects": {"course": {"check_in": "15m", "budget": {"charges": 200}}, "lab": {}},
    "users": {"teacher": {"projects": {"course": "manager"}}, "rae": {"projects": {"lab": "member"}}},
    "pricing": {"rates": {"cpu": 0.02, "memory": 0.005}, "refund": 0.5},
    "images": {"staging": "unicast", "bandwidth": 10_000, "cache": "unlimited"},
    "suspend_time": 0,
    "resume_time": 0,
}


def at(week, hour, minute=0, days=0):
    return datetime.combine(TUESDAYS[week] + timedelta(days), time(hour, minute), BERLIN)


class Term:
    def __init__(self, daemon_of):
        self.daemon_of = daemon_of
        self.daemon = daemon_of(now=at(0, 9, days=-3).timestamp(), **SITE)
        self.tokens = {}

    def call(self, user, method, **fields):
        return self.daemon.call(method, self.daemon.as_user(self.tokens.get(user, user)), **fields)

    def go_to(self, moment):
        self.daemon.skip_to(moment.timestamp())

    def enrol(self, roster):
        added = self.call("teacher", "user.add_roster", roster=roster)
        self.tokens |= {user["name"]: user["token"] for user in added}

    def restart(self):
        self.daemon = self.daemon_of(now=self.daemon.clock.seconds() + 60, **SITE)
        self.daemon.wait(0)


def hold_class(term, week, lease_id, present):
    """Returns the disk that each student has."""
    term.go_to(at(week, 9, 5))
    lease = term.call("teacher", "lease.get", id=lease_id)
    assert (lease["state"], datetime.fromisoformat(lease["start"])) == ("active", at(week, 9))
    assert sorted(machine["seat"] for machine in lease["machines"]) == sorted(present)
    assert [machine["seat"] for machine in term.call(present[0], "lease.get", id=lease_id)["machines"]] == present[:1]
    kept = term.daemon.engine.manager.disks.kept.named("course", "work")
    disks = dict(zip(present, kept.numbers_of(map(term.daemon.users.id_of, present)), strict=True))
    if week != NO_SHOW:
        term.call(present[-1], "lease.check_in", id=lease_id)
    if week == RESTART:
        term.restart()
    if week == LATECOMER:
        term.enrol("zoe")
        outcome = term.call("teacher", "seat.add", id=lease_id, seats=["zoe"])
        assert (len(outcome["changed"]), [each["id"] for each in outcome["unchanged"]]) == (4, [lease_id])
        present.append("zoe")
    term.go_to(at(week, 10))
    states = {each["state"] for each in term.call("rae", "lease.list")["leases"] if each["kind"] == "best-effort"}
    assert states == ({"active"} if week == NO_SHOW else {"suspended"}), "research has the room that is not used"
    if week == RELEASED:
        term.call("teacher", "lease.release", id=lease_id)
    return disks


def expected_bill():
    """By month."""
    bill, per_seat_hour = {}, 2 * 0.02 + 2 * 0.005
    for week, day in enumerate(TUESDAYS):
        seats = 30 - (week > DROPOUT) + (week > LATECOMER)
        used = {NO_SHOW: 0.25, RELEASED: 1}.get(week, 2)
        paid = 0 if week in (HOLIDAY, CLASH) else used + (2 - used) / 2
        bill[f"{day:%Y-%m}"] = bill.get(f"{day:%Y-%m}", 0) + seats * paid * per_seat_hour
    return bill


def test_a_term(daemon_of):
    term, present = Term(daemon_of), list(STUDENTS)
    term.call("rae", "lease.create", vms=4, resources={"cpu": 16}, start=at(CLASH, 8).isoformat(), duration="4h")
    term.enrol("Username;E-mail\n" + "".join(f"{name};{name}@example.org\n" for name in STUDENTS))
    repeat = {"rule": "FREQ=WEEKLY;COUNT=12", "zone": BERLIN.key, "except": [f"{TUESDAYS[HOLIDAY]}"]}
    times = {"start": at(0, 9).isoformat(), "end": at(0, 11).isoformat(), "repeat": repeat | {"skip_clashes": True}}
    size = {"resources": {"cpu": 2, "memory": "2GiB"}, "image": {"id": "debian", "size": 500}}
    series = term.call("teacher", "lease.create", seats=STUDENTS, disks="work", **times, **size)
    weeks = [week for week in range(12) if week not in (HOLIDAY, CLASH)]
    assert [*map(datetime.fromisoformat, series["occurrences"])] == [at(week, 9) for week in weeks]
    assert [*map(datetime.fromisoformat, series["skipped"])] == [at(CLASH, 9)]
    assert {start[11:13] for start in series["occurrences"]} == {"08", "07"}

    disks = {}
    for lease_id, week in enumerate(weeks, series["id"]):
        term.go_to(at(week, 9, days=-1))
        research = term.call("rae", "lease.create", vms=4, resources={"cpu": 16, "memory": "16GiB"}, duration="48h")
        for name, number in hold_class(term, week, lease_id, present).items():
            assert disks.setdefault(name, number) == number, "a student has another's disk"
        if week == DROPOUT:
            term.go_to(at(week, 12))
            assert len(term.call("teacher", "user.remove", name=(gone := present.pop(7)))["seats_left"]) == 6
            assert term.daemon.as_user(term.tokens[gone]) is None
        term.go_to(at(week, 9, days=3))
        assert term.call("rae", "lease.get", id=research["id"])["state"] == "done"
    assert sorted(disks.values()) == list(range(1, 32))

    period = {"start": at(0, 0, days=-3).isoformat(), "by": ["user", "month"], "zone": BERLIN.key}
    report, bill = term.call("teacher", "site.usage", **period), expected_bill()
    assert {row["month"]: row["charges"] for row in report["rows"]} == pytest.approx(bill)
    assert {(row["project"], row["user"]) for row in report["rows"]} == {("course", "teacher")}
    leases = term.call("teacher", "lease.list", state="all")["leases"]
    assert sum(lease["charge"] for lease in leases) == pytest.approx(sum(bill.values()))
    assert report["projects"][0]["budget"]["charges"]["left"] == pytest.approx(200 - sum(bill.values()))
    research = 10 * 48 * 4 * (16 * 0.02 + 16 * 0.005) + 4 * 4 * (16 * 0.02 + 0.005)
    assert term.call("rae", "site.usage", **period)["projects"][0]["charges"] == pytest.approx(research)
