"""The log of events, the hook, retention, and a clock that steps."""

import json
from pathlib import Path

from pytest_twisted import ensureDeferred

from haizead.features.events.retention import RetentionSweeper
from haizead.formats.values import iso_time
from haizead.store.events import Event
from tests.support.in_process_daemon import eventually


def story(daemon, **fields):
    events = daemon.call("events.since", **fields)["events"]
    return [each.get("state") or each.get("what") or each["type"] for each in events]


def warnings(daemon):
    events = daemon.call("events.since", limit=1000)["events"]
    return [(each["time"], each["lease"], each["what"], each["at"]) for each in events if each["type"] == "warning"]


def test_the_log_is_ordered_and_nothing_is_told_twice_across_a_restart(daemon_of):
    daemon = daemon_of()
    daemon.call("lease.create", duration=10, start=iso_time(5))
    daemon.wait(7)
    before = daemon.call("events.since")
    daemon = daemon_of(now=8)
    daemon.call("lease.cancel", id=1)
    assert daemon.call("events.since", limit=4) == before
    assert story(daemon) == ["created", "scheduled", "active", "usable", "cancelled", "cancelled", "kept"]
    assert [each["id"] for each in daemon.call("events.since", after=before["next"])["events"]] == [5, 6, 7]
    assert (story(daemon, last=1), daemon.call("events.since", after=99)) == (["kept"], 409)


def test_a_poll_waits_for_an_event_that_it_wants_and_that_is_on_disk(daemon):
    mine, other = daemon.send("events.since", wait=30, lease=1), daemon.send("events.since", wait=30, lease=2)
    daemon.wait(5)
    daemon.send("lease.create", duration=100)
    assert mine == []
    daemon.flush()
    assert (mine[0]["events"][0]["what"], other) == ("created", [])
    daemon.wait(25)
    assert other[0]["events"] == []


def test_a_change_that_was_not_stored_leaves_no_event(daemon):
    daemon.broken = True
    daemon.call("lease.create", duration=100)
    daemon.broken = False
    daemon.wait(3)
    assert story(daemon) == []


def test_a_warning_comes_once_before_an_end_and_anew_if_the_end_recedes(daemon_of):
    daemon = daemon_of(warning=30)
    daemon.call("lease.create", duration=100, start="now")
    daemon.wait(80)
    daemon = daemon_of(now=81, warning=30)
    daemon.call("lease.update", id=1, duration=200)
    daemon.wait(130)
    assert warnings(daemon) == [(iso_time(70), 1, "end", iso_time(100)), (iso_time(170), 1, "end", iso_time(200))]


def test_a_warning_comes_before_a_preemption(daemon_of):
    daemon = daemon_of(warning=30)
    daemon.call("lease.create", vms=2, duration=1000)
    daemon.call("lease.create", vms=2, duration=500, start=iso_time(132))
    daemon.wait(110)
    assert warnings(daemon) == [(iso_time(70), 1, "suspend", iso_time(100))]


def test_retention_deletes_old_leases_and_events_but_keeps_ids_and_usage(daemon):
    daemon.call("lease.create", duration=36, project="a")
    daemon.call("lease.create", duration=9000, project="b")
    RetentionSweeper(daemon.clock, daemon.runtime.storage).configure(50)
    daemon.wait(80)
    assert daemon.call("lease.get", id=1)["state"] == "done"
    daemon.wait(30)
    assert (daemon.call("lease.get", id=1), daemon.call("lease.get", id=2)["state"], story(daemon)) == (
        404,
        "active",
        [],
    )
    assert daemon.call("site.usage")["projects"][0]["vm_hours"] == 0.01
    assert daemon.call("lease.create", duration=5)["id"] == 3
    assert daemon.call("events.since")["events"][0]["id"] > 5


def test_a_clock_that_steps_either_way_starts_nothing_twice(daemon_of):
    daemon = daemon_of(now=1000)
    for start in (1010, 1030, 2000):
        daemon.call("lease.create", duration=10, start=iso_time(start))
    daemon.wait(25)
    daemon.clock.rightNow -= 25
    assert "clock has gone back" in daemon.engine.problem
    daemon.wait(45)
    assert daemon.performed == [(1010, "start", 1), (1020, "stop", 1), (1030, "start", 2), (1040, "stop", 2)]
    daemon = daemon_of(now=1005)
    daemon.wait(40)
    daemon.clock.advance(960)
    daemon.wait(10)
    assert daemon.performed == [(2005, "start", 3), (2010, "stop", 3)]
    assert daemon.call("lease.get", id=3)["late_by"] == 5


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


def test_an_event_that_is_stored_in_the_middle_of_a_poll_is_not_passed_over(daemon, monkeypatch):
    def read_and_then_store(*args, **options):
        found = read(*args, **options)
        daemon.database.write(daemon.database.snapshot(daemon.engine.manager, [], [Event(0, "reload", {})]))
        return found

    read = daemon.database.events.read
    monkeypatch.setattr(daemon.database.events, "read", read_and_then_store)
    assert daemon.call("events.since") == {"events": [], "next": 0}


def test_a_series_is_cancelled_by_its_id_after_its_first_lease_is_deleted(daemon):
    daemon.call("lease.create", duration=5, start=iso_time(1), repeat={"rule": "FREQ=DAILY;COUNT=3", "zone": "UTC"})
    RetentionSweeper(daemon.clock, daemon.runtime.storage).configure(5)
    daemon.wait(20)
    assert (daemon.call("lease.get", id=1), daemon.call("lease.cancel", id=1, series=True)["cancelled"]) == (
        404,
        [2, 3],
    )
