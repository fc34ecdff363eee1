from datetime import datetime

import pytest

from haizea.common.durations import format_duration, parse_duration
from haizea.common.times import parse_time, show_time

PARIS = "CET-1CEST,M3.5.0,M10.5.0/3"
FRIDAY_NOON = datetime.fromisoformat("2027-03-26T12:00+01:00").timestamp()


@pytest.fixture(autouse=True)
def in_paris(local_zone):
    local_zone(PARIS)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("+2h", "2027-03-26 14:00:00 CET"),
        ("in 90 minutes", "2027-03-26 13:30:00 CET"),
        ("+2d", "2027-03-28 13:00:00 CEST"),
        ("14:00", "2027-03-26 14:00:00 CET"),
        ("9:05", "2027-03-27 09:05:00 CET"),
        ("Tomorrow 9AM", "2027-03-27 09:00:00 CET"),
        ("tomorrow at 12:30 am", "2027-03-27 00:30:00 CET"),
        ("5pm tomorrow", "2027-03-27 17:00:00 CET"),
        ("mon noon", "2027-03-29 12:00:00 CEST"),
        ("friday 9am", "2027-04-02 09:00:00 CEST"),
        ("2027-03-28 01:30", "2027-03-28 01:30:00 CET"),
        ("2027/4/5 09:00 UTC", "2027-04-05 11:00:00 CEST"),
        ("2027-10-31T02:30+01:00", "2027-10-31 02:30:00 CET"),
        ("20990105T090000.5Z", "2099-01-05 10:00:00 CET"),
    ],
)
def test_times_are_read_in_the_local_zone(typed, meant):
    assert show_time(parse_time(typed, FRIDAY_NOON)) == meant


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("2027-03-28 02:30", "does not exist"),
        ("sunday 2:30", "does not exist"),
        ("2027-10-31 02:30", r"happens twice here: write 2027-10-31T02:30:00\+02:00 or 2027-10-31T02:30:00\+01:00"),
        ("01/02/2027 09:00", "day or the month first"),
        ("2027-02-30 09:00", "no such date"),
        ("tomorow 9am", "not a time"),
        ("tomorrow", "no time of day"),
        ("13pm", "no such time"),
        ("+2", "no unit"),
        ("+99999999999d", "too far|out of range"),
    ],
)
def test_doubtful_times_are_refused(typed, message):
    with pytest.raises(ValueError, match=message):
        parse_time(typed, FRIDAY_NOON)


@pytest.mark.parametrize("typed", ["90m", "1h30m", "1H 30M", "1.5 hours", "01:30:00", "0-01:30:00", "5400s"])
def test_durations(typed):
    assert format_duration(parse_duration(typed)) == "1h30m"


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("2", "no unit"),
        ("2:30", "2h30m or 2m30s"),
        ("-1h", "more than zero"),
        ("1h30", "not a duration"),
        ("0.5s", "whole"),
    ],
)
def test_doubtful_durations_are_refused(typed, message):
    with pytest.raises(ValueError, match=message):
        parse_duration(typed)


def test_an_unknown_zone_is_not_taken_for_utc(local_zone):
    local_zone("Europe/Pariss")
    with pytest.raises(ValueError, match="zone Europe/Pariss, from TZ"):
        parse_time("2040-01-05 09:00", 0)


@pytest.mark.parametrize("text", ["5 Jan 2040 09:00", "January 5th, 2040 9am", "05-JAN-2040 at 9:00"])
def test_a_month_may_be_named(local_zone, text):
    local_zone("UTC")
    assert parse_time(text, 0) == "2040-01-05T09:00:00+00:00"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("friday 18:00", "2027-04-02 18:00:00 CEST"),
        ("17:00", "2027-03-29 17:00:00 CEST"),
        ("tomorrow 9am", "2027-03-27 09:00:00 CET"),
        ("+2h", "2027-03-26 14:00:00 CET"),
    ],
)
def test_a_weekday_or_a_time_of_day_at_the_end_of_a_period_follows_its_start(typed, meant):
    monday_noon = FRIDAY_NOON + 3 * 86400
    assert show_time(parse_time(typed, FRIDAY_NOON, after=monday_noon)) == meant
