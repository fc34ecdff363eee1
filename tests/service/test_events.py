"""The log of events, the hook, retention, and a clock that steps."""

import json
from pathlib import Path

from pytest_twisted import ensureDeferred

from haizead.formats.values import iso_time
from haizead.service.janitor import Janitor
from haizead.store.events import Event
from tests.support.served import eventually


def story(bench, **fields):
    return [each.get("state") or each.get("what") for each in bench.call("events.since", **fields)["events"]]


def warnings(bench):
    events = bench.call("events.since", limit=1000)["events"]
    return [(each["time"], each["lease"], each["what"], each["at"]) for each in events if each["type"] == "warning"]


def test_the_log_is_ordered_and_nothing_is_told_twice_across_a_restart(bench_of):
    bench = bench_of()
    bench.call("lease.create", duration=10, start=iso_time(5))
    bench.wait(7)
    before = bench.call("events.since")
    bench = bench_of(now=8)
    bench.call("lease.cancel", id=1)
    assert bench.call("events.since", limit=3) == before
    assert story(bench) == ["created", "scheduled", "active", "cancelled", "cancelled"]
    assert [each["id"] for each in bench.call("events.since", after=before["next"])["events"]] == [4, 5]
    assert (story(bench, last=1), bench.call("events.since", after=99)) == (["cancelled"], 409)


def test_a_poll_waits_for_an_event_that_it_wants_and_that_is_on_disk(bench):
    mine, other = bench.send("events.since", wait=30, lease=1), bench.send("events.since", wait=30, lease=2)
    bench.wait(5)
    bench.send("lease.create", duration=100)
    assert mine == []
    bench.flush()
    assert (mine[0]["events"][0]["what"], other) == ("created", [])
    bench.wait(25)
    assert other[0]["events"] == []


def test_a_change_that_was_not_stored_leaves_no_event(bench):
    bench.broken = True
    bench.call("lease.create", duration=100)
    bench.broken = False
    bench.wait(3)
    assert story(bench) == []


def test_a_warning_comes_once_before_an_end_and_anew_if_the_end_recedes(bench_of):
    bench = bench_of(warning=30)
    bench.call("lease.create", duration=100, start="now")
    bench.wait(80)
    bench = bench_of(now=81, warning=30)
    bench.call("lease.update", id=1, duration=200)
    bench.wait(130)
    assert warnings(bench) == [(iso_time(70), 1, "end", iso_time(100)), (iso_time(170), 1, "end", iso_time(200))]


def test_a_warning_comes_before_a_preemption(bench_of):
    bench = bench_of(warning=30)
    bench.call("lease.create", vms=2, duration=1000)
    bench.call("lease.create", vms=2, duration=500, start=iso_time(132))
    bench.wait(110)
    assert warnings(bench) == [(iso_time(70), 1, "suspend", iso_time(100))]


def test_retention_deletes_old_leases_and_events_but_keeps_ids_and_usage(bench):
    bench.call("lease.create", duration=36, project="a")
    bench.call("lease.create", duration=9000, project="b")
    Janitor(bench.engine).configure(50)
    bench.wait(80)
    assert bench.call("lease.get", id=1)["state"] == "done"
    bench.wait(30)
    assert (bench.call("lease.get", id=1), bench.call("lease.get", id=2)["state"], story(bench)) == (404, "active", [])
    assert bench.call("site.usage")["projects"][0]["vm_hours"] == 0.01
    assert bench.call("lease.create", duration=5)["id"] == 3
    assert bench.call("events.since")["events"][0]["id"] > 5


def test_a_clock_that_steps_either_way_starts_nothing_twice(bench_of):
    bench = bench_of(now=1000)
    for start in (1010, 1030, 2000):
        bench.call("lease.create", duration=10, start=iso_time(start))
    bench.wait(25)
    bench.clock.rightNow -= 25
    assert "clock has gone back" in bench.engine.problem
    bench.wait(45)
    assert bench.performed == [(1010, "start", 1), (1020, "stop", 1), (1030, "start", 2), (1040, "stop", 2)]
    bench = bench_of(now=1005)
    bench.wait(40)
    bench.clock.advance(960)
    bench.wait(10)
    assert bench.performed == [(2005, "start", 3), (2010, "stop", 3)]
    assert bench.call("lease.get", id=3)["late_by"] == 5


@ensureDeferred
async def test_the_hook_gets_each_event_once_and_in_order_across_a_restart(serve, tmp_path):
    heard = tmp_path / "heard"
    heard.touch()
    site = serve(daemon={"hook": ["sh", "-c", 'cat >> "$0"', str(heard)]})
    for number in (1, 2):
        await site.call("lease.create", duration=60, start="2099-01-01T00:00Z", vms=9, name="$(touch x); `")
        await eventually(lambda number=number: heard.read_text().count("\n") == 2 * number and site.hook_is_idle())
        await site.daemon.stop()
        site.start()
    assert list(map(json.loads, heard.read_text().splitlines())) == (await site.call("events.since"))["events"]


@ensureDeferred
async def test_a_hook_that_hangs_stalls_nothing_and_is_ended_with_its_children(serve, tmp_path, caplog):
    pids = tmp_path / "pids"
    site = serve(daemon={"hook": ["sh", "-c", 'sleep 60 & echo $! >> "$0"; wait', str(pids)], "hook_timeout": 1})
    await site.call("lease.create", duration=600, start="now")
    assert (await site.call("lease.get", id=1))["state"] == "active"
    await eventually(lambda: "The hook failed on event 1: it was killed after 1 s" in caplog.text)
    command_line = Path("/proc", pids.read_text().split()[0], "cmdline")
    await eventually(lambda: not command_line.exists() or not command_line.read_text())


def test_an_event_that_is_stored_in_the_middle_of_a_poll_is_not_passed_over(bench, monkeypatch):
    def read_and_then_store(*args, **options):
        found = read(*args, **options)
        bench.database.write(bench.database.snapshot(bench.engine.manager, [], [Event(0, "reload", {})]))
        return found

    read = bench.database.events.read
    monkeypatch.setattr(bench.database.events, "read", read_and_then_store)
    assert bench.call("events.since") == {"events": [], "next": 0}


def test_a_series_is_cancelled_by_its_id_after_its_first_lease_is_deleted(bench):
    bench.call("lease.create", duration=5, start=iso_time(1), repeat={"rule": "FREQ=DAILY;COUNT=3", "zone": "UTC"})
    Janitor(bench.engine).configure(5)
    bench.wait(20)
    assert (bench.call("lease.get", id=1), bench.call("lease.cancel", id=1, series=True)["cancelled"]) == (404, [2, 3])
