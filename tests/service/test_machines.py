"""Usable, power and logs, on simulated hosts."""

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_ssh_private_key

from haizead.drivers.addresses import multicast_group
from haizead.drivers.keys import LeaseKeys
from haizead.drivers.probes import console_text, last_lines
from haizead.formats.values import iso_time
from tests.support.processes import run

GROUPS = [{"name": "head"}, {"name": "worker", "vms": 2}, {}]


@pytest.fixture
def daemon(daemon_of):
    daemon = daemon_of(hosts=4)
    daemon.call("lease.create", groups=GROUPS, duration=600)
    return daemon


def machines(lease):
    return [(each["hostname"], each["state"], each["usable"]) for each in lease["machines"]]


def test_a_lease_is_usable_while_it_is_active_and_all_its_vms_are_on(daemon):
    assert machines(daemon.call("lease.get", id=1)) == [
        (name, "running", True) for name in ("head", "worker1", "worker2", "vm4")
    ]
    lease = daemon.call("machine.power", id=1, machine="Worker2", action="off")
    assert (lease["state"], lease["usable"], machines(lease)[2]) == ("active", False, ("worker2", "off", False))
    assert [each["usable"] for each in daemon.call("lease.list")["leases"]] == [False]
    assert daemon.call("machine.power", id=1, machine=3, action="on")["usable"]
    assert daemon.call("machine.power", id=1, machine="1", action="reboot")["usable"]
    told = [each.get("what", each["type"]) for each in daemon.call("events.since")["events"]]
    assert told[told.index("usable") :] == ["usable", "off", "on", "usable", "reboot", "usable"]


def test_a_suspended_lease_has_a_log_and_no_power_and_is_usable_again_when_it_resumes(daemon):
    daemon.call("lease.create", vms=4, duration=10, start=iso_time(100))
    daemon.wait(105)
    assert not any(usable for *_, usable in machines(daemon.call("lease.get", id=1)))
    assert daemon.call("machine.log", id=1) == {"text": ""}
    assert daemon.call("machine.power", id=1, machine=1, action="on") == 409
    assert daemon.complaint == "lease 1 is suspended, so its VMs are not at work"
    daemon.wait(60)
    assert [each["type"] for each in daemon.call("events.since", lease=1)["events"]].count("usable") == 2
    assert not daemon.call("lease.cancel", id=1)["usable"]
    assert [daemon.call(method, id=1) for method in ("machine.log", "lease.credentials")] == [409, 409]


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"machine": "worker3"}, 404, "did you mean"),
        ({"machine": 0}, 404, "are 1 to 4"),
        ({"machine": 5}, 404, "are 1 to 4"),
        ({"machine": "127.0.0.1"}, 404, "has no '127.0.0.1'"),
        ({"machine": []}, 400, "machine"),
        ({}, 400, "say which"),
        ({"machine": 1, "action": "explode"}, 400, "action"),
    ],
)
def test_a_machine_that_is_not_there_is_named(daemon, fields, code, words):
    assert daemon.call("machine.power", **{"id": 1, "action": "off"} | fields) == code
    assert words in daemon.complaint
    assert daemon.call("lease.get", id=1)["usable"]


def test_keys_outlast_a_restart_and_no_two_are_alike(daemon, daemon_of):
    def keys(daemon, lease_id):
        given = daemon.call("lease.credentials", id=lease_id)
        public = load_ssh_private_key(given["private_key"].encode(), None).public_key()
        return [public.public_bytes(Encoding.Raw, PublicFormat.Raw), *(each["host_key"] for each in given["machines"])]

    daemon.call("lease.create", groups=GROUPS, duration=600)
    first, second = keys(daemon, 1), keys(daemon, 2)
    assert (len({*first, *second}), keys(daemon_of(hosts=4), 1)) == (10, first)
    reused_id = [LeaseKeys.of(b"site", 1, *rest) for rest in ((0, "alice"), (0, "bob"), (1, "alice"))]
    assert len({*reused_id, LeaseKeys.of(b"other", 1, 0, "alice")}) == 4


def test_no_two_leases_share_a_multicast_group():
    ids = [first + step for first in (1, 2**18, 2**19, 10**8) for step in range(2000)]
    assert len({multicast_group("haizea-1f3a9c2e-", lease_id) for lease_id in ids}) == len(ids)


def test_a_console_is_shown_as_text_alone():
    class Driver:
        def console_log(self, _):
            return b"\x1b[2J\x1b[1;31mred\x1b[0m\r\n\x00\x07\xff\xc2\x9b\tend\x1b"

    assert console_text(Driver(), "vm") == "red\n\ufffd\tend"
    assert last_lines("".join(f"{number}\n" for number in range(50))).split() == list(map(str, range(30, 50)))


def test_the_commands_on_simulated_hosts(daemon_process, tmp_path, monkeypatch):
    def haizea(*words):
        done = run("haizea", "--server", daemon_process.url, *words, input="")
        return done.returncode, done.stdout + done.stderr

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    daemon_process.start().lease.create({"duration": 600, "vms": 2})
    assert haizea("wait", 1, "--usable") == (0, "Lease 1 is usable.\n")
    assert "simulated" in haizea("ssh", 1, "--", "true")[1]
    assert "a command goes after --" in haizea("ssh", 1, "vm1", "make")[1]
    assert haizea("power", 1, "vm2", "off")[0] == 0
    assert haizea("ssh", 1, 2) == (1, "haizea: vm2 is off; 'haizea power 1 2 on' boots it\n")
    assert haizea("wait", 1, "--usable", "--timeout", "1s") == (1, "haizea: lease 1 is still not usable after 1 s\n")
    haizea("release", 1)
    assert haizea("wait", 1, "--usable")[0] == 1
    assert oct(next(tmp_path.glob("haizea/*/key")).stat().st_mode & 0o777) == "0o600"
