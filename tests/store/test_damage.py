"""A damaged store is refused, in words that say what is damaged and what to do, and is left as it is."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from haizead.cli.main import main
from haizead.store.access import StoreError
from haizead.store.database import Database
from haizead.store.records import Codec
from tests.support.chaos import Chaos
from tests.support.fake_clock_daemon import FakeClockDaemon
from tests.support.scenarios import config_of, identical_hosts

RESTORE = "haizead backup --restore"


def open_and_restore(folder):
    config = config_of(2)
    with closing(Database(folder, config.site())) as database:
        return database.restore(config.settings())


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def fill(folder):
    """Lease 1 is settled, 2 is running and the others are booked."""
    daemon = FakeClockDaemon(folder)
    daemon.call("lease.create", duration=1)
    daemon.call("lease.create", duration=999, image={"id": "debian", "size": 1})
    daemon.wait(2)
    for hour in range(10, 24):
        daemon.call(
            "lease.create", duration=60, start=f"1970-01-01T{hour}:00:00Z", user_data="#!/bin/sh\n" + "x" * 9000
        )
    return daemon


@pytest.fixture
def stopped(tmp_path):
    fill(tmp_path / "stopped").database.close()
    return tmp_path / "stopped"


@pytest.fixture
def killed(stopped):
    """As a daemon leaves it that is killed: the last lease is in the write-ahead log alone."""
    with closing((daemon := FakeClockDaemon(stopped, now=2)).database):
        daemon.call("lease.create", duration=60)
        return shutil.copytree(stopped, stopped.with_name("killed"))


def zero_the_middle(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 8192 * 4096)
        file.write(bytes(3 * 4096))


DAMAGE = {
    "cut to nothing": lambda path: os.truncate(path, 0),
    "cut within its header": lambda path: os.truncate(path, 50),
    "cut to a page": lambda path: os.truncate(path, 4096),
    "cut halfway": lambda path: os.truncate(path, path.stat().st_size // 8192 * 4096),
    "cut within a page": lambda path: os.truncate(path, path.stat().st_size - 4097),
    "zeroed in the middle": zero_the_middle,
    "overwritten": lambda path: path.write_bytes(b"not a database" * 1000),
}


@pytest.mark.parametrize("state", ["stopped", "killed"])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_file_is_refused_and_left_alone(request, state, damage):
    damage((folder := request.getfixturevalue(state)) / "haizea.db")
    before = files_in(folder)
    with pytest.raises(StoreError, match=f"haizea.db: .*{RESTORE}"):
        open_and_restore(folder)
    assert files_in(folder) == before


def test_the_lost_end_of_the_last_page_is_noticed(stopped):
    os.truncate(stopped / "haizea.db", (stopped / "haizea.db").stat().st_size - 1)
    with pytest.raises(StoreError, match="cut short"):
        open_and_restore(stopped)


@pytest.mark.parametrize("lost", ["haizea.db", "haizea.db-wal"])
def test_half_of_a_database_is_not_taken_for_all(killed, lost):
    (killed / lost).unlink()
    before = files_in(killed)
    with pytest.raises(StoreError, match=f"missing.*{RESTORE}"):
        open_and_restore(killed)
    assert files_in(killed) == before


@pytest.mark.parametrize("command", ["token list --state {}", "backup {}.db --state {}", "simulate --backup {}"])
def test_no_other_command_throws_the_log_of_an_emptied_database_away(killed, command, capsys):
    os.truncate(killed / "haizea.db", 0)
    before = files_in(killed)
    assert main([word.format(killed) for word in command.split()]) == 1
    assert RESTORE in capsys.readouterr().err
    assert files_in(killed) == before


@pytest.mark.parametrize(
    "befall",
    [Path.touch, Path.unlink, lambda index: os.truncate(index, 0), zero_the_middle, DAMAGE["overwritten"]],
    ids=["kept", "deleted", "emptied", "zeroed", "overwritten"],
)
def test_what_a_killed_daemon_left_opens_whole_whatever_befell_the_logs_index(killed, befall):
    befall(killed / "haizea.db-shm")
    assert sorted(open_and_restore(killed).leases) == list(range(2, 18))


def test_a_daemon_that_was_killed_before_it_wrote_leaves_no_damage(stopped):
    with closing(Database(stopped, config_of(2).site())):
        early = shutil.copytree(stopped, stopped.with_name("early"))
    assert (early / "haizea.db-wal").stat().st_size == 0
    assert sorted(open_and_restore(early).leases) == list(range(2, 17))


def test_a_checkpoint_that_was_cut_off_is_no_damage(tmp_path):
    with closing(fill(tmp_path / "live").database):
        log = shutil.copytree(tmp_path / "live", tmp_path / "cut")
    whole = (tmp_path / "live/haizea.db").read_bytes()
    (log / "haizea.db").write_bytes(whole[: len(whole) - 10_000])
    assert sorted(open_and_restore(log).leases) == list(range(2, 17))


def change(folder, statement, *values):
    with closing(sqlite3.connect(folder / "haizea.db")) as connection, connection:
        return connection.execute(statement, values).fetchall()


def places_in(value, path=()):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, member in members:
        yield (*path, key)
        yield from places_in(member, (*path, key))


def with_value(text, place, value):
    """With None, the place is taken out."""
    holder = record = json.loads(text)
    for key in place[:-1]:
        holder = holder[key]
    if value is None:
        del holder[place[-1]]
    else:
        holder[place[-1]] = value(holder[place[-1]])
    return json.dumps(record)


def test_a_value_of_the_wrong_type_is_noticed_wherever_it_is(stopped):
    [(text,)] = change(stopped, "SELECT record FROM leases WHERE id = 2")
    with closing(Database(stopped, config_of(2).site())) as database:
        for place in places_in(json.loads(text)):
            wrong = with_value(text, place, lambda old: 7 if isinstance(old, str) else "seven")
            change(stopped, "UPDATE leases SET record = ? WHERE id = 2", wrong)
            with pytest.raises(StoreError, match=f"lease 2 .*{place[0]}.*{RESTORE}"):
                database.restore(config_of(2).settings())


@pytest.mark.parametrize(
    ("spoil", "trouble"),
    [
        (lambda text: with_value(text, ["runs"], None), "runs is missing"),
        (lambda text: with_value(text, ["state"], None), "state is missing"),
        (lambda text: with_value(text, ["runs", 0, "phase"], None), r"runs\[0\].phase is missing"),
        (lambda text: with_value(text, ["request", "duration"], None), "request.duration is missing"),
        (lambda text: with_value(text, ["state"], lambda _: "asleep"), "state cannot be 'asleep'"),
        (lambda text: with_value(text, ["id"], lambda _: 5), "id cannot be 5"),
        (lambda text: text.replace('"node', '"no de'), "not a host list"),
        (lambda text: text[:50], "not whole JSON"),
        (lambda text: "[]", "cannot be"),
    ],
)
def test_a_damaged_record_is_named_at_the_start_or_when_it_is_read(stopped, spoil, trouble):
    records = dict(change(stopped, "SELECT id, record FROM leases"))
    change(stopped, "UPDATE leases SET record = ? WHERE id = 1", spoil(records[1]))
    with closing((daemon := FakeClockDaemon(stopped, now=2)).database):
        for method, fields in ("lease.get", {"id": 1}), ("lease.list", {"state": "all"}):
            assert daemon.call(method, **fields) == 500
            assert "record of lease 1 is damaged" in daemon.complaint
        assert daemon.call("lease.get", id=2)["state"] == "active"
    assert main(["simulate", "--backup", str(stopped), "--replay"]) == 1
    change(stopped, "UPDATE leases SET record = ? WHERE id = 2", spoil(records[2]))
    with pytest.raises(StoreError, match=f"haizea.db: .*lease 2 .*{trouble}.*{RESTORE}"):
        open_and_restore(stopped)


@pytest.mark.parametrize(
    ("statement", "key"),
    [
        ("UPDATE meta SET value = '[3]' WHERE key = 'drains'", "drains"),
        ("UPDATE meta SET value = '{' WHERE key = 'config'", "config"),
        ("UPDATE meta SET value = '\"noon\"' WHERE key = 'now'", "now"),
        ("DELETE FROM meta WHERE key = 'next_id'", "next_id"),
    ],
)
def test_damage_to_what_the_site_remembers_is_named(stopped, statement, key):
    change(stopped, statement)
    with pytest.raises(StoreError, match=f"{key}.*{RESTORE}"):
        open_and_restore(stopped)


@pytest.mark.parametrize(
    "damage",
    [
        "details = '[]'",
        "details = '{\"sta'",
        "details = CAST(x'ff' AS TEXT)",
        "details = '{}', type = 'state'",
        "details = '{\"reason\": 7}'",
        "type = CAST(x'ff' AS TEXT)",
        "time = 'noon'",
    ],
)
def test_a_damaged_event_is_named_and_the_others_are_read(stopped, damage):
    with closing((daemon := FakeClockDaemon(stopped, now=2)).database):
        whole = daemon.call("events.since", after=0)["events"]
        change(stopped, f"UPDATE events SET {damage} WHERE id = 3")
        events = daemon.call("events.since", after=0)["events"]
    damaged = events.pop(2)
    assert (damaged["id"], damaged["type"], "event 3 is damaged" in damaged["reason"]) == (3, "damaged", True)
    assert events == whole[:2] + whole[3:]


@pytest.mark.parametrize("seed", range(8))
def test_nothing_that_the_scheduler_stores_is_taken_for_damage(seed, monkeypatch):
    save, checked = Chaos.save, []

    def checking(chaos):
        manager = chaos.manager
        codec = Codec(manager.site)
        checked.extend(codec.decode(codec.encode(lease)) for lease in manager.leases.values())
        codec.decode_memory(codec.encode_memory(manager.stored_state))
        save(chaos)

    monkeypatch.setattr(Chaos, "save", checking)
    Chaos(seed, faulty=bool(seed % 2)).run()
    assert checked


@pytest.mark.parametrize(("name", "is_bandwidth"), [("x_bandwidth", False), ("disk_bandwidth", True)])
def test_bandwidth_is_told_by_its_whole_name(tmp_path, name, is_bandwidth):
    with closing((daemon := FakeClockDaemon(tmp_path, identical_hosts(1, **{name: 1}))).database):
        assert daemon.call("lease.create", duration=60, resources={name: 1})["state"] != "rejected"
        assert daemon.database.has_live_bandwidth() == is_bandwidth
