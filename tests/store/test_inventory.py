"""A VM keeps its name and its host, through restarts and from the format of 2.0.0, which stored neither."""

import json
import sqlite3
from contextlib import closing

import pytest
from twisted.internet.defer import Deferred

from haizead.store import inventory
from haizead.store.access import DamageError
from tests.support.fake_clock_daemon import FakeClockDaemon
from tests.support.scenarios import identical_hosts

SETTINGS = {"hosts": identical_hosts(4, cpu=2, memory=2048), "suspend_time": 2, "resume_time": 2}
BOOTED = ["node1", "node1", "node2", "node2"]
HALF_MOVED = ["node1", "node3", "node2", "node4"]
MOVED = ["node3", "node3", "node4", "node4"]


def open_bench(folder, now=0):
    daemon = FakeClockDaemon(folder, now=now, **SETTINGS)
    daemon.is_instant = False
    return daemon


def hosts(daemon):
    machines = daemon.call("lease.get", id=1)["machines"]
    assert [machine["name"] for machine in machines] == [f"haizea-1-{number}" for number in (1, 2, 3, 4)]
    return [machine["host"] for machine in machines]


def drain(daemon):
    for name in ("node1", "node2"):
        daemon.call("host.drain", name=name)


def run_until(daemon, state, wanted):
    for _ in range(2000):
        if (daemon.call("lease.get", id=1)["state"], hosts(daemon)) == (state, wanted):
            return int(daemon.clock.seconds())
        daemon.wait(1)
    raise AssertionError(f"it was never {state} on {wanted}")


def stop_when(folder, state, wanted):
    """A lease of four VMs is drained off its two hosts. Returns the time at which the daemon stopped."""
    with closing((daemon := open_bench(folder)).database):
        daemon.call("lease.create", duration=9000, vms=4)
        daemon.wait(100)
        if (state, wanted) != ("active", BOOTED):
            drain(daemon)
        return run_until(daemon, state, wanted)


def execute(folder, script):
    with closing(sqlite3.connect(folder / "haizea.db")) as connection:
        connection.executescript(script)


def stored_hosts(folder):
    with closing(sqlite3.connect(folder / "haizea.db")) as connection:
        (text,) = connection.execute("SELECT vms FROM leases WHERE id = 1").fetchone()
    return text and [host for _, host in json.loads(text)["places"]]


TO_FORMAT_3 = """
    DROP TABLE disk_files; DROP TABLE consoles;
    DROP TABLE former; DELETE FROM meta WHERE key = 'projects';
    DROP TABLE users; DROP TABLE keys; DROP TABLE seats; DROP TABLE outbox;
    DROP TABLE tags; DROP INDEX leases_by_name; ALTER TABLE leases DROP COLUMN name;
    DROP INDEX tokens_by_user; DROP INDEX leases_by_caller;
    ALTER TABLE tokens DROP COLUMN scope; ALTER TABLE tokens DROP COLUMN is_feed;
    ALTER TABLE uses DROP COLUMN user; ALTER TABLE uses DROP COLUMN is_lost; PRAGMA user_version = 3"""
TO_FORMAT_2 = f"{TO_FORMAT_3}; DROP TABLE disks; DROP TABLE images; PRAGMA user_version = 2"
TO_FORMAT_1 = f"{TO_FORMAT_2}; ALTER TABLE leases DROP COLUMN vms; PRAGMA user_version = 1"


@pytest.mark.parametrize("downgrade", ["", TO_FORMAT_3, TO_FORMAT_2, TO_FORMAT_1], ids=["this format", "3", "2", "1"])
@pytest.mark.parametrize(
    ("state", "wanted"), [("active", BOOTED), ("suspending", BOOTED), ("migrating", HALF_MOVED), ("active", MOVED)]
)
def test_vms_are_stored_with_their_lease_and_go_on_after_a_restart(tmp_path, state, wanted, downgrade):
    now = stop_when(tmp_path, state, wanted)
    assert stored_hosts(tmp_path) == wanted
    execute(tmp_path, downgrade)
    with closing((daemon := open_bench(tmp_path, now)).database):
        assert hosts(daemon) == wanted
        drain(daemon)
        run_until(daemon, "active", MOVED)
        assert stored_hosts(tmp_path) == MOVED
        daemon.call("lease.cancel", id=1)
        daemon.wait(1)
    assert stored_hosts(tmp_path) is None


def test_what_is_stored_counts_and_is_not_worked_out_again(tmp_path):
    now = stop_when(tmp_path, "active", BOOTED)
    entry = {"moves": 1, "places": [[0, host] for host in reversed(BOOTED)]}
    execute(tmp_path, f"UPDATE leases SET vms = '{json.dumps(entry)}'")
    with closing((daemon := open_bench(tmp_path, now)).database):
        assert hosts(daemon) == BOOTED[::-1]
        drain(daemon)
        run_until(daemon, "active", MOVED[::-1])


def test_a_move_that_could_not_be_stored_is_forgotten_with_its_lease(tmp_path):
    now = stop_when(tmp_path, "migrating", BOOTED)
    with closing((daemon := open_bench(tmp_path, now)).database):
        daemon.wait(1)
        daemon.broken = True
        daemon.carry_out = lambda _: Deferred()  # or the move would be made again at once
        while not daemon.engine.store_is_down:
            daemon.wait(1)
        assert hosts(daemon) == stored_hosts(tmp_path) == BOOTED


def test_a_lease_too_large_to_list_has_the_same_vms(tmp_path, monkeypatch):
    monkeypatch.setattr(inventory, "MOST_VMS_STORED", 3)
    stop_when(tmp_path, "migrating", HALF_MOVED)
    assert stored_hosts(tmp_path) is None


def test_damage_is_named(tmp_path):
    now = stop_when(tmp_path, "active", BOOTED)
    execute(tmp_path, """UPDATE leases SET vms = '{"moves": 1, "places": [[0, 7]]}'""")
    with pytest.raises(DamageError, match=r"list of the VMs of lease 1 is damaged: places\[0\]\[1\] cannot be 7"):
        open_bench(tmp_path, now)
