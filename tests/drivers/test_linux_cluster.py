"""A lease of real Linux guests is a cluster that its owner can log in to."""

import subprocess
import time
from collections import Counter
from datetime import datetime, timedelta

import pytest

from sandbox.full_guest import full_guest
from tests.support.linux_site import LinuxSite
from tests.support.nodes import until

pytestmark = pytest.mark.guest

COUNT = "i=0; while :; do i=\\$((i + 1)); echo \\$i; sleep 1; done"
WORKERS = "worker1", "worker2"


def own_key(folder):
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / "own"], check=True)
    return folder / "own"


def live_as_a_cluster(site, boot_s, **fields):
    key = own_key(site.folder)
    workers = {"name": "worker", "vms": 2, "user_data": "#!/bin/sh\necho mine > /etc/role\n"}
    ours = site.lease({"name": "head"}, workers, ssh_key=key.with_suffix(".pub").read_text(), **fields)
    theirs = site.lease({"resources": {"cpu": 0.5}}, user="bob", preemptible=False)
    assert not site.client.get(ours)["usable"]
    site.wait_until_usable(theirs, "bob", boot_s)
    site.wait_until_usable(ours, seconds=boot_s)
    assert site.haizea("wait", ours, "--usable").stdout == f"Lease {ours} is usable.\n"
    before = site.machines(ours)
    assert [(name, each["address"], each["login"], each["usable"]) for name, each in before.items()] == [
        (name, f"10.77.0.{number}", "haizea", True) for number, name in enumerate(("head", *WORKERS), 1)
    ]
    assert {each["host"] for each in before.values()} == {"node1", "node2"}

    done = site.haizea("ssh", ours, "--", "hostname; sudo id -u; cat; exit 3", input="typed\n")
    assert (done.stdout, done.stderr, done.returncode) == ("head\n0\ntyped\n", "", 3)
    assert {"cx16", "popcnt", "sse4_2", "ssse3"} <= set(site.ssh(ours, 1, "cat /proc/cpuinfo").split())  # x86-64-v2
    each_peer = "for peer in $(cat /etc/haizea/hosts); do ssh -o BatchMode=yes $peer hostname; done"
    assert site.ssh(ours, "worker2", each_peer).split() == list(before)
    until(lambda: site.ssh(ours, 2, "cat /etc/role || true") == "mine\n", boot_s)
    assert site.haizea("ssh", ours, "head", "--", "test -e /etc/role").returncode == 1
    copy_with_a_key_of_ones_own(site, ours, key)

    port = site.daemon.address.rpartition(":")[2]
    the_daemon = [f"{host} {port}" for host in ("169.254.77.2", "10.0.2.2", "127.0.0.1")]
    site.keep_apart(ours, theirs, ["10.77.0.2 22", "10.77.0.3 22"], the_daemon)
    for command in (["ssh"], ["ssh-config"], ["tunnel"], ["console"], ["log"], ["power", "1", "off"]):
        refused = site.haizea(command[0], ours, *command[1:], user="bob")
        assert (refused.returncode, refused.stdout, "bob is not in" in refused.stderr) == (1, "", True), refused

    go_on_after_a_move(site, ours, before, boot_s)


def copy_with_a_key_of_ones_own(site, lease_id, key):
    lines = site.haizea("ssh-config", lease_id).stdout.splitlines()
    (config := site.folder / "ssh_config").write_text("\n".join(line for line in lines if "IdentityFile" not in line))
    command = ["scp", "-BF", config, "-i", key, key.with_suffix(".pub"), f"worker1.lease{lease_id}:copied"]
    subprocess.run(command, env=site.environment(), check=True, timeout=100)
    assert site.ssh(lease_id, "worker1", "cat copied") == key.with_suffix(".pub").read_text()


def go_on_after_a_move(site, lease_id, before, boot_s):
    """The head keeps an SSH connection to each worker, over which a process there counts."""

    def counted():
        return [site.ssh(lease_id, "head", f"cat {worker}.log").split() for worker in WORKERS]

    for worker in WORKERS:
        site.ssh(lease_id, "head", f'setsid ssh {worker} "{COUNT}" > {worker}.log 2>&1 < /dev/null &')
    until(lambda: all(counted()))
    (fuller, _), (other, _) = Counter(each["host"] for each in before.values()).most_common()
    taken_at = datetime.fromisoformat(site.client.get(site.preempt(fuller, duration=3600))["requested_start"])
    # A quick machine would have moved them within a second.
    site.client.drain(other, start=taken_at, end=taken_at + timedelta(seconds=5))
    site.client.wait(lease_id, state="suspending", timeout=60)
    assert not site.client.get(lease_id)["usable"]
    lease = site.wait_until_usable(lease_id, seconds=boot_s)
    times = {change["state"]: datetime.fromisoformat(change["time"]).timestamp() for change in lease["history"]}
    assert times["resumed-ready"] - times["suspending"] >= 5, "too short a pause to tell a clock by"
    assert [name for name, each in site.machines(lease_id).items() if each["host"] != before[name]["host"]]
    assert not any(step.get("lost") for step in lease["reservations"])
    for name in before:
        # Asked over an open connection, since a login takes seconds in emulation.
        with site.popen("ssh", lease_id, name, "--", "echo; read line; date +%s") as clock:
            clock.stdout.readline()
            asked = time.time()
            print(file=clock.stdin, flush=True)
            # `date` rounds down, and so does the hardware clock that a guest with no agent goes by.
            assert asked - 3 < int(clock.stdout.readline()) < time.time() + 1, name
    at_first = list(map(len, counted()))
    until(lambda: all(len(now) > then for now, then in zip(counted(), at_first, strict=True)), 120)
    for numbers in counted():
        assert numbers == [str(number) for number in range(1, len(numbers) + 1)]
    assert [each["type"] for each in site.client.events(lease=lease_id)].count("usable") == 2


@pytest.mark.timeout(600)
def test_small_guests(linux_site):
    live_as_a_cluster(linux_site.start(), boot_s=180)


@pytest.mark.slow
@pytest.mark.timeout(3000)
def test_full_guests_with_the_real_cloud_init(nodes, logged_daemon, as_root):
    site = LinuxSite(logged_daemon, nodes, full_guest(), memory=512).start(enactment={"boot_timeout": 1500})
    live_as_a_cluster(site, boot_s=1500, user_data="#cloud-config\nusers: [{name: other}]\n")
