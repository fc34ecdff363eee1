"""Real Linux guests do what their seed says."""

import json
import socket
import subprocess
import time

import pytest

from haizead.drivers.keys import LeaseKeys
from sandbox.full_guest import full_guest
from sandbox.nodes import until
from sandbox.small_guest import small_guest

pytestmark = pytest.mark.guest
USERS_KEY = LeaseKeys(b"the user").login_key()
USERS_LINE = f"{USERS_KEY.public} '; $(touch /pwned) \\n é MIME-Version: 1"
NOTICE = "Its disks are kept for 7 days: '; $(touch /pwned) é"
SET_UP = "/etc/hosts /etc/passwd /etc/ssh/sshd_config /etc/ssh/ssh_known_hosts .ssh/authorized_keys .ssh/id_ed25519"


def assert_is_the_head_of_a_cluster(head):
    assert head.ssh("sudo id -u", USERS_KEY) == "0"
    at_login = subprocess.run(["ssh", "-tt", *head.options(), "guest"], input="exit\n", capture_output=True, text=True)
    assert at_login.stdout.splitlines().count(NOTICE) == 1
    assert int(head.ssh("id -u")) < 1000
    assert USERS_LINE in head.ssh("cat .ssh/authorized_keys; test ! -e /pwned").splitlines()
    assert head.ssh("cat /etc/haizea/hosts").split() == ["head", "worker"]
    assert head.ssh("ssh worker ssh head env | grep SSH_CLIENT").startswith("SSH_CLIENT=10.77.0.2 ")
    assert head.ssh("cat /sys/class/net/private0/mtu") == "1450"
    assert "default via 10.0.2.2 dev out0" in head.ssh("ip route")


def assert_a_reboot_keeps_what_the_user_added(guest):
    guest.ssh("echo '# mine' >> .ssh/authorized_keys; echo '# mine' | sudo tee -a /etc/ssh/ssh_known_hosts")
    before = guest.ssh(f"sort {SET_UP}")
    guest.monitor("system_powerdown")
    guest.process.communicate(timeout=90)
    guest.start()
    assert guest.wait(600).ssh(f"sort {SET_UP}") == before


def assert_the_clock_is_right_after_a_resume(guest):
    def is_right():
        earliest, shown, latest = time.time(), int(guest.ssh("date +%s")), time.time()
        return earliest - 2 < shown < latest + 1

    guest.save()
    time.sleep(15)
    guest.restore()
    until(is_right, 15)


@pytest.mark.slow
def test_small_guests_are_a_cluster(boot, tmp_path):
    head = boot(small_guest, ssh_key=USERS_LINE, notice=NOTICE, user_data="#!/bin/sh\nid -u >> /ran\n")
    boot(small_guest).wait()
    assert_is_the_head_of_a_cluster(head.wait())
    assert head.ssh("hostname; hostname -i; cat /etc/resolv.conf") == "head\n10.77.0.1\nnameserver 10.0.2.3"
    (tmp_path / "file").write_text("copied")
    subprocess.run(["scp", *head.options(), tmp_path / "file", "guest:"], check=True)
    assert head.ssh("scp file worker: && ssh worker cat file") == "copied"
    assert_a_reboot_keeps_what_the_user_added(head)
    assert head.ssh("cat /ran file") == "0\ncopied"


@pytest.mark.slow
def test_a_small_guest_has_dhcp_an_agent_and_a_console(boot, monkeypatch):
    guest = boot(small_guest, network=None).wait()
    monkeypatch.chdir(guest.folder)  # a socket's path must be short
    until(lambda: "10.0.2.15/24" in guest.ssh("ip address"))
    with socket.socket(socket.AF_UNIX) as agent, agent.makefile() as replies:
        agent.connect("agent")
        agent.sendall(b'{"execute": "guest-set-time", "arguments": {"time": 2000000000000000000}}\n')
        assert json.loads(replies.readline()) == {"return": {}}
    assert 0 <= int(guest.ssh("date +%s")) - 2_000_000_000 < 60
    with socket.socket(socket.AF_UNIX) as console:
        console.connect("console")
        console.sendall(b"echo c > /proc/sysrq-trigger\n")
        until(lambda: "Kernel panic" in guest.log())


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_no_cloud_config_displaces_the_set_up_of_a_full_guest(boot):
    own = LeaseKeys(b"the guest").login_key()
    files = {
        "/etc/ssh/sshd_config": "UsePAM yes\nSubsystem sftp internal-sftp\n",
        "/etc/ssh/ssh_known_hosts": "# written\n",
        "/home/haizea/.ssh/authorized_keys": "# written\n",
    }
    config = {
        "users": [{"name": "alice"}],
        "ssh_authorized_keys": [own.public],
        "ssh_deletekeys": True,
        "ssh_keys": {"ed25519_private": own.private, "ed25519_public": own.public},
        "write_files": [{"path": path, "content": text} for path, text in files.items()],
        "bootcmd": ["touch /bootcmd"],
        "runcmd": ["getent hosts worker > /runcmd"],
        "manage_etc_hosts": True,
        "hostname": "head",
        "fqdn": "head.example",
    }
    user_data = f"#cloud-config\n{json.dumps(config)}"
    head = boot(full_guest, memory=512, ssh_key=USERS_LINE, notice=NOTICE, user_data=user_data)
    boot(small_guest).wait()
    assert_is_the_head_of_a_cluster(head.wait(900))
    assert head.ssh("cloud-init status --wait").endswith("status: done")
    assert head.ssh("cat /bootcmd /runcmd; id -u alice; echo $SHELL").split() == [
        "10.77.0.2",
        "worker",
        "1000",
        "/bin/bash",
    ]
    assert head.ssh("getent ahosts head | cut -d ' ' -f 1 | sort -u") == "10.77.0.1"
    assert own.public in head.ssh("ssh-keyscan -T 60 -t ed25519 localhost 2>&1")
    assert head.ssh("resolvectl dns out0").endswith("10.0.2.3")
    assert_the_clock_is_right_after_a_resume(head)
    assert_a_reboot_keeps_what_the_user_added(head)
