"""What an operator does: reloading, monitoring, backing up, and running it under systemd."""

import os
import re
import resource
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import xmlrpc.client
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families
from pytest_twisted import ensureDeferred
from twisted.internet.threads import deferToThread

from benchmarks import crash
from haizea import Client
from haizead.store.access import DATABASE_NAME
from tests.support.processes import BIN, ROOT, run
from tests.support.scenarios import identical_hosts

LATER = {"duration": 60, "start": "2099-01-01T00:00Z"}


def hosts(names):
    return {"hosts": [{"names": names, "resources": {"cpu": 1, "memory": 1024}}]}


@ensureDeferred
async def test_a_reload_adds_hosts_and_moves_plans_off_those_that_go(serve):
    site = serve()
    for request in ({"start": "now"}, LATER | {"vms": 2}, {"vms": 2}):
        await site.call("lease.create", **{"duration": 600} | request)
    assert not await site.reload(site=hosts("a,b,node1"))
    await deferToThread(Client(site.url).wait, 3, state="active", timeout=20)
    leases = (await site.call("lease.list"))["leases"]
    assert [lease["state"] for lease in leases] == ["active", "scheduled", "active"]
    assert "node2" not in str(leases)
    await site.daemon.stop()
    site.start()
    assert [lease["reservations"] for lease in (await site.call("lease.list"))["leases"]] == [
        lease["reservations"] for lease in leases
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"site": hosts("node[2-3]")}, "lease 1 would be stranded"),
        ({"site": hosts("node1")}, "lease 2 would be stranded"),
        ({"projects": {"blue": {}}, "users": {"boss": {"admin": True}}}, "project red is gone"),
        ({"users": {}}, "everyone would be an admin"),
        ({"site": {"hots": []}}, "did you mean 'hosts'"),
    ],
)
@ensureDeferred
async def test_a_reload_that_is_bad_or_would_strand_a_lease_changes_nothing(serve, changes, message):
    site = serve(projects={"red": {}}, users={"alice": {"projects": "red"}})
    for request in ({"start": "now", "duration": 600}, LATER | {"vms": 2}):
        await site.call("lease.create", "alice", **request)

    async def everything():
        return [await site.call(name, "alice") for name in ("lease.list", "site.hosts", "events.since")]

    before = await everything()
    assert message in await site.reload(**changes)
    assert await everything() == before


@ensureDeferred
async def test_a_reload_changes_users_and_quotas_and_says_what_waits_for_a_restart(serve, caplog):
    site = serve(projects={"red": {}}, users={name: {"projects": "red"} for name in ("alice", "bob")})
    await site.call("lease.create", "alice", **LATER, vms=2)
    quota, alone = {"red": {"quota": {"vms": 1}}}, {"alice": {"projects": "red"}}
    assert not await site.reload(projects=quota, users=alone, scheduling={"backfilling": "off"})
    assert "take a restart: scheduling.backfilling" in caplog.text
    assert await site.code("lease.list", "bob") == 401
    assert (await site.call("lease.get", "alice", id=1))["reason"] == ""
    assert "quota" in (await site.call("lease.create", "alice", duration=60, vms=2))["reason"]


@ensureDeferred
async def test_overbooking_stays_as_it_was_while_a_lease_depends_on_it(serve):
    site = serve(site={"hosts": identical_hosts(1, cpu=2, memory=2048, disk_bandwidth=10)})
    reader = LATER | {"resources": {"disk_bandwidth": 10}}
    await site.call("lease.create", **reader)
    site.tree["scheduling"] = {"io_overbooking": 2}
    states = []
    for _ in range(2):
        await site.daemon.stop()
        site.start()
        states.append([(await site.call("lease.create", **reader))["state"] for _ in range(2)])
        await site.call("lease.cancel", id=1)
    assert states == [["rejected"] * 2, ["scheduled"] * 2]


@ensureDeferred
async def test_metrics_and_health(serve):
    site = serve()
    for vms in (1, 2, 3):
        await site.call("lease.create", duration=600, vms=vms, disks=f"set-{vms}")
    families = text_string_to_metric_families((await site.get("/metrics"))[1].decode())
    figures = {(each.name[7:], *each.labels.values()): each.value for family in families for each in family.samples}
    assert figures.items() >= {
        (("leases", "active"), 1),
        (("leases", "queued"), 1),
        (("transitions_total", "rejected"), 1),
        (("hosts", "up"), 2),
        (("used_bytes", "memory"), 2**30),
        (("capacity_bytes", "memory"), 2 * 2**30),
        (("kept_disks_bytes",), 2**30),
        (("capacity", "cpu"), 2),
        (("calls_total", "200"), 3),
    }
    assert not figures.keys() & {("used", "memory"), ("capacity", "memory"), ("kept_disks",)}
    assert await site.get("/healthz") == (200, b"ok\n")


def test_a_backup_taken_while_it_runs_is_restored_whole(daemon_process, tmp_path):
    proxy, copy = daemon_process.start(), tmp_path / "copy.db"
    proxy.lease.create(LATER)
    before = proxy.lease.list(), proxy.events.since()
    assert run("haizead", "backup", copy, "--state", daemon_process.state).returncode == 0
    proxy.lease.cancel({"id": 1})
    assert (
        "has a database already" in run("haizead", "backup", "--restore", copy, "--state", daemon_process.state).stderr
    )
    daemon_process.kill()
    shutil.rmtree(daemon_process.state)
    assert run("haizead", "backup", "--restore", daemon_process.config, "--state", daemon_process.state).returncode == 1
    assert run("haizead", "backup", "--restore", copy, "--state", daemon_process.state).returncode == 0
    proxy = daemon_process.start()
    assert (proxy.lease.list(), proxy.events.since()["events"]) == (before[0], before[1]["events"])


def test_a_state_directory_from_a_newer_version_is_refused_untouched(daemon_process, tmp_path):
    def contents():
        return {path.name: path.read_bytes() for path in daemon_process.state.iterdir()}

    daemon_process.start()
    daemon_process.kill()
    with closing(sqlite3.connect(daemon_process.state / DATABASE_NAME)) as connection:
        connection.execute("PRAGMA user_version = 999")
    before = contents()
    for command in (["serve", "--listen", "127.0.0.1:0"], ["token", "list"], ["backup", tmp_path / "copy"]):
        result = run("haizead", *command, "--state", daemon_process.state)
        assert (result.returncode, "newer Haizea" in result.stderr, contents()) == (1, True, before), command


def test_a_disk_that_takes_no_more_gives_503_and_loses_nothing(daemon_process):
    proxy, acknowledged = daemon_process.start(), []

    def limit_files(size):
        resource.prlimit(daemon_process.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files(400_000)
    with pytest.raises(xmlrpc.client.Fault, match="503"):
        acknowledged += (
            proxy.lease.create(LATER | {"user_data": "#!/bin/sh\n" + "x" * 20_000})["id"] for _ in range(99)
        )
    limit_files(resource.RLIM_INFINITY)
    acknowledged.append(proxy.lease.create(LATER)["id"])
    daemon_process.kill()
    stored = daemon_process.start().lease.list({"state": "all"})["leases"]
    assert len(acknowledged) > 2
    assert [lease["id"] for lease in stored] == acknowledged


def test_systemd_hears_of_readiness_life_reloads_and_the_stop(daemon_process, tmp_path_factory):
    def hear(word):
        return next(text for text in iter(lambda: systemd.recv(4096).decode(), "") if word in text)

    path = str(tmp_path_factory.mktemp("s") / "s")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(path)
        systemd.settimeout(20)
        daemon_process.log.touch()
        log = daemon_process.log.stat()
        names = {"NOTIFY_SOCKET": path, "WATCHDOG_USEC": "900000", "JOURNAL_STREAM": f"{log.st_dev}:{log.st_ino}"}
        proxy = daemon_process.start(env=os.environ | names)
        assert daemon_process.url in hear("READY=1")
        assert [hear("WATCHDOG"), hear("WATCHDOG")] == ["WATCHDOG=1"] * 2
        for text, is_taken in ((daemon_process.config.read_text().replace("1-2", "1-3"), True), ("site: [", False)):
            daemon_process.config.write_text(text)
            daemon_process.process.send_signal(signal.SIGHUP)
            hear("RELOADING=1")
            assert ("not reloaded" not in hear("READY=1"), len(proxy.site.hosts())) == (is_taken, 3)
        daemon_process.process.terminate()
        assert (hear("STOPPING"), daemon_process.process.wait(20)) == ("STOPPING=1", 0)
    assert [line[:3] for line in daemon_process.log.read_text().splitlines()] == ["<6>", "<3>", "<6>"]


def test_the_unit_is_valid_and_hardened(tmp_path):
    if not shutil.which("systemd-analyze"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("systemd-analyze is not installed")
    unit = tmp_path / "haizead.service"
    unit.write_text((ROOT / "etc/haizead.service").read_text().replace("/opt/haizea/bin", str(BIN)))
    verdict, rating = (
        subprocess.run(["systemd-analyze", *check, unit], capture_output=True, text=True)
        for check in (["verify", "--recursive-errors=no"], ["security", "--offline=true"])
    )
    assert (verdict.returncode, verdict.stderr) == (0, "")
    assert float(re.search(r"exposure level for .*: ([0-9.]+)", rating.stdout)[1]) < 3


def test_a_short_run_of_the_crash_test():
    command = [sys.executable, "-m", "benchmarks.crash", "--kills", "4", "--seed", "1"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("first", "second", "faults"),
    [
        (("suspending", "suspend", "active"), ("scheduled", "vm", "scheduled"), 0),
        (("suspending", "suspend", "active"), ("active", "vm", "active"), 1),
        (("active", "suspend", "scheduled"), ("scheduled", "vm", "scheduled"), 1),
        (("active", "vm", "active"), ("scheduled", "vm", "scheduled"), 1),
    ],
)
def test_the_crash_test_excuses_only_a_lease_that_waits_for_a_suspension(first, second, faults):
    def lease(state, kind, step_state):
        step = {"type": kind, "state": step_state, "start": "09:00", "end": "09:01", "hosts": {"node1": 1}}
        return {"state": state, "resources": {"cpu": crash.CORES}, "reservations": [step]}

    assert len(list(crash.overbooked_hosts([lease(*first), lease(*second)]))) == faults


def test_a_backup_replaces_only_a_backup(daemon_process, tmp_path):
    daemon_process.start()
    notes, copy = tmp_path / "notes", tmp_path / "copy"
    notes.write_text("mine")
    copy.touch()
    assert "is not a backup" in run("haizead", "backup", notes, "--state", daemon_process.state).stderr
    assert notes.read_text() == "mine"
    assert [run("haizead", "backup", copy, "--state", daemon_process.state).returncode for _ in range(2)] == [0, 0]
