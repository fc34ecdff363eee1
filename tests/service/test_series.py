"""Recurring reservations."""

from datetime import datetime

import pytest

from haizead.formats.errors import InputError
from haizead.formats.recurrence import check_repeat, occurrences
from haizead.formats.validation import validate
from haizead.formats.values import iso_time

DAILY = {"rule": "FREQ=DAILY;COUNT=4", "zone": "Europe/Paris"}
CLASS = {"vms": 2, "duration": "1h", "start": "2027-03-27T09:00+01:00", "repeat": DAILY}


def starts(rule, first, zone="Europe/Paris"):
    found = occurrences(
        validate(check_repeat, {"rule": rule, "zone": zone}), int(datetime.fromisoformat(first).timestamp())
    )
    return [iso_time(time)[5:16] for time in found]


@pytest.mark.parametrize(
    ("rule", "first", "expected"),
    [
        ("FREQ=WEEKLY;BYDAY=TU;COUNT=2", "2027-10-25T09:00+02:00", ["10-26T07:00", "11-02T08:00"]),
        ("rrule:freq=daily; until=20270328;", "2027-03-27T09:00+01:00", ["03-27T08:00", "03-28T07:00"]),
        ("FREQ=DAILY;UNTIL=20270328T065959Z", "2027-03-27T09:00+01:00", ["03-27T08:00"]),
        ("FREQ=DAILY;COUNT=3", "2027-03-27T02:30+01:00", ["03-27T01:30", "03-28T01:30", "03-29T00:30"]),
        ("FREQ=DAILY;COUNT=3", "2027-10-30T02:30+02:00", ["10-30T00:30", "10-31T00:30", "11-01T01:30"]),
        ("FREQ=DAILY;COUNT=2", "2027-10-31T02:30+01:00", ["10-31T01:30", "11-01T01:30"]),
        ("FREQ=MONTHLY;BYDAY=-1FR;COUNT=2", "2040-01-01T09:00+01:00", ["01-27T08:00", "02-24T08:00"]),
    ],
)
def test_occurrences_follow_the_clocks_of_the_zone(rule, first, expected):
    assert starts(rule, first) == expected


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("FREQ=WEEKLY", "either COUNT or UNTIL"),
        ("FREQ=SECONDLY;COUNT=2", "the choices are DAILY"),
        ("FREQ=DAILY;CONT=2", "did you mean 'COUNT'"),
        ("FREQ=DAILY;COUNT=1001", "1 to 1,000"),
        ("FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30;COUNT=1", "1 to 1,000"),
        ("FREQ=DAILY;UNTIL=20271399", "month"),
    ],
)
def test_a_bad_rule_is_explained(rule, message):
    with pytest.raises(InputError, match=message):
        starts(rule, "2027-01-01T09:00Z")


def test_conflicts_are_found_at_the_local_time_after_the_clocks_change(daemon):
    first = daemon.call("lease.create", **CLASS)
    assert (first["series"], len(first["occurrences"])) == (1, 4)
    states = [daemon.call("lease.create", duration="30m", start=f"2027-03-29T0{hour}:15Z")["state"] for hour in (7, 8)]
    assert states == ["rejected", "scheduled"]


def test_a_series_is_booked_whole_or_not_at_all(daemon):
    daemon.call("lease.create", duration=60, start="2027-03-29T07:30Z")
    assert "Occurrence 3 of 4" in daemon.call("lease.create", **CLASS)["reason"]
    assert [lease["state"] for lease in daemon.call("lease.list", state="all")["leases"]] == ["scheduled", "rejected"]
    assert daemon.call("lease.create", vms=2, duration="1h", start=CLASS["start"])["id"] == 3
    assert daemon.call("lease.get", id=3)["state"] == "scheduled"


def test_a_dry_run_or_a_retry_books_nothing_more(daemon_of):
    daemon = daemon_of()
    assert len(daemon.call("lease.create", **CLASS, dry_run=True)["occurrences"]) == 4
    first = daemon.call("lease.create", **CLASS, request_id="k")
    daemon = daemon_of()
    assert daemon.call("lease.create", **CLASS, request_id="k") == first
    assert len(daemon.call("lease.list", state="all")["leases"]) == 4


def test_occurrences_are_cancelled_singly_or_together(daemon):
    daemon.call("lease.create", **CLASS)
    daemon.call("lease.create", duration=60)
    daemon.call("lease.cancel", id=2)
    assert [lease["id"] for lease in daemon.call("lease.list", series=1)["leases"]] == [1, 3, 4]
    assert daemon.call("lease.cancel", id=3, series=True)["cancelled"] == [1, 3, 4]
    assert [lease["id"] for lease in daemon.call("lease.list")["leases"]] == [5]
    assert daemon.call("lease.cancel", id=5, series=True) == 409
