"""What the calendar is drawn from, and its forms in a terminal."""

from argparse import Namespace
from types import SimpleNamespace

from icalendar import Calendar

from haizea._cli.calendar import calendar
from haizead.formats.values import iso_time
from tests.support.lab import plain_hosts


def busy_site(bench_of):
    bench = bench_of(plain_hosts(2, cpu=4, memory=4096))
    bench.call("lease.create", resources={"cpu": 1}, duration=10, start="now")
    bench.call("lease.create", resources={"cpu": 2}, duration=60, start="now", name="a,b;\nEND:VEVENT")
    bench.wait(20)
    bench.call("lease.create", resources={"cpu": 2}, duration=20, start=iso_time(30))
    bench.call("host.drain", name="node1", start=iso_time(50), end=iso_time(90))
    return bench


def test_vms_that_share_a_host_divide_its_row_and_a_drain_counts_once(bench_of):
    plan = busy_site(bench_of).call("site.calendar", start=iso_time(0), end=iso_time(120))
    assert sorted(plan["bars"]) == [
        (0, "out", 50, 90, 0, 1),
        (1, "immediate", 0, 10, 0, 0.25),
        (2, "immediate", 0, 60, 0.25, 0.75),
        (3, "reservation", 30, 50, 0, 0.25),
        (3, "reservation", 30, 50, 0.75, 1),
    ]
    assert plan["free"] == [(0, 5), (10, 6), (30, 4), (50, 4), (60, 4), (90, 8)]


def test_in_a_terminal_and_as_icalendar(bench_of, capsysbinary, monkeypatch):
    plan = busy_site(bench_of).call("site.calendar", start=iso_time(0), end=iso_time(120))
    monkeypatch.setenv("COLUMNS", "38")
    shown = []
    for ical in (False, True):
        calendar(SimpleNamespace(call=lambda *_: plan), Namespace(start=None, end=None, json=False, ical=ical))
        shown.append(capsysbinary.readouterr().out.decode())
    assert [line.split() for line in shown[0].splitlines()[3:6]] == [
        ["node1", "IIIIIIRRRRxxxxxxxx......"],
        ["node2", "........................"],
        ["free", "▅▅▆▆▆▆▄▄▄▄▄▄▄▄▄▄▄▄██████"],
    ]
    events = Calendar.from_ical(shown[1]).events
    assert [(each["summary"], each.start.timestamp(), each.end.timestamp()) for each in events] == [
        ("Lease 1", 0, 10),
        ("a,b;\nEND:VEVENT", 0, 60),
        ("Lease 3", 30, 50),
        ("node1 out of use", 50, 90),
    ]


def test_no_core_is_free_while_vms_take_turns_to_suspend(bench_of):
    bench = bench_of(plain_hosts(1, cpu=4, memory=4096))
    bench.call("lease.create", vms=4, duration=900)
    bench.call("lease.create", duration=100, start=iso_time(500))
    assert [cores for time, cores in bench.call("site.calendar")["free"] if time < 500] == [0] * 5
