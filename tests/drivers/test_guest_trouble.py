"""What is told of Linux guests that do not work, and what their owner can do about it."""

import os
import pty
import signal

import pytest

from tests.support.nodes import filled, small_pool, until
from tests.support.processes import run

pytestmark = [pytest.mark.guest, pytest.mark.timeout(400)]


def machine_events(site, lease_id):
    return [each["what"] for each in site.client.events(lease=lease_id) if each["type"] == "machine"]


def read_until(terminal, words):
    text = b""
    while words not in text:
        text += os.read(terminal, 4096)


@pytest.mark.slow
def test_a_console_a_panic_and_the_power_button(linux_site):
    site = linux_site.start(network={"kind": "template", "loopback": False}, enactment=user_networking(linux_site))
    lease_id = site.lease(preemptible=False)
    site.wait_until_usable(lease_id)
    site.ssh(lease_id, "vm1", "echo kept > file; sync")
    assert site.wait_for_state(lease_id, "vm1", "running")["usable"]
    until(lambda: site.machines(lease_id)["vm1"].get("address") == "10.0.2.15")

    terminal, theirs = pty.openpty()
    with site.popen("console", lease_id, stdin=theirs, stdout=theirs, stderr=theirs) as console:
        read_until(terminal, b"Ctrl-] to leave")
        os.write(terminal, b"echo $((6 * 7))nd\r")
        read_until(terminal, b"42nd")
        os.write(terminal, b"echo c > /proc/sysrq-trigger\r")
        read_until(terminal, b"end Kernel panic")
        os.write(terminal, b"\x1d")
        assert console.wait(20) == 0
    for each in (terminal, theirs):
        os.close(each)
    assert not site.wait_for_state(lease_id, "vm1", "panicked")["usable"]
    waited = site.haizea("wait", lease_id, "--usable")
    assert (waited.returncode, "vm1 has had a kernel panic." in waited.stdout) == (1, True)
    assert "| [" in waited.stdout
    assert "42nd" in site.haizea("log", lease_id).stdout
    assert "kernel panic. See 'haizea log" in site.haizea("ssh", lease_id).stderr

    assert site.haizea("power", lease_id, "reboot").returncode == 0
    site.wait_until_usable(lease_id)
    assert site.client.power(lease_id, 1, "off")["machines"][0]["state"] == "off"
    site.daemon.kill()
    site.daemon.start()
    assert site.wait_for_state(lease_id, "vm1", "off")
    assert site.client.power(lease_id, "vm1", "on")["state"] == "active"
    site.wait_until_usable(lease_id)
    assert site.ssh(lease_id, "vm1", "cat file") == "kept\n"
    assert machine_events(site, lease_id) == ["panicked", "reboot", "off", "on"]

    ask_for_its_address_again(site, lease_id)
    site.ssh(lease_id, 1, "sudo halt > /dev/null 2>&1 &")
    until(lambda: not site.client.get(lease_id)["usable"], 150, pause=0.5)


def user_networking(site):
    (site.folder / "domain.xml").write_text("""<domain><os><type>hvm</type></os><features><acpi/></features><devices>
        <interface type="user"><model type="virtio"/></interface>
        <channel type="unix"><target type="virtio" name="org.qemu.guest_agent.0"/></channel></devices></domain>""")
    return {"template": str(site.folder / "domain.xml")}


def ask_for_its_address_again(site, lease_id):
    """After a resume its template's cable is pulled for a moment, which is what makes DHCP clients ask."""
    name, host = (site.machines(lease_id)["vm1"][key] for key in ("name", "host"))
    pulls = "cat /sys/class/net/eth0/carrier_down_count"
    before = int(site.ssh(lease_id, 1, pulls))
    site.driver(host).refresh_guest(name)
    assert site.ssh(lease_id, 1, f"{pulls} /sys/class/net/eth0/carrier").split() == [str(before + 1), "1"]


def test_a_guest_that_never_comes_up_says_so_unless_it_has_no_ssh(linux_site, guests):
    silent = {"id": "silent", "path": str(guests["counter"])}
    images = {"catalogue": [silent, silent | {"id": "toy", "ssh": False}]}
    site = linux_site.start(images=images, enactment={"boot_timeout": 3})
    lease_id = site.lease({"name": "mute"}, {"name": "toy", "image": "toy"})
    waited = site.haizea("wait", lease_id, "--usable", "--timeout", "1m")
    assert (waited.returncode, "mute has not answered on SSH within 3s." in waited.stdout) == (1, True)
    mute, toy = site.machines(lease_id).values()
    assert (mute["state"], len(mute["console"].splitlines())) == ("unresponsive", 20)
    assert (toy["state"], toy["usable"], "login" in toy) == ("running", True, False)
    assert "no way in" in site.haizea("tunnel", lease_id, "toy").stderr
    site.tree["users"]["bob"] = {"projects": "red"}
    site.configure().daemon.process.send_signal(signal.SIGHUP)
    seen = until(lambda: site.haizea("show", lease_id, "--json", user="bob").stdout)
    assert ("unresponsive" in seen, "console" in seen) == (True, False)


@pytest.mark.slow
def test_a_full_disk_pauses_a_guest_until_there_is_room(linux_site, as_root):
    node = linux_site.nodes["node1"]
    with small_pool(node, 200):
        site = linux_site.start()
        site.wait_until_usable(lease_id := site.lease({"resources": {"node1": 1}}))
        write = "dd if=/dev/zero of=big bs=1M count=8 conv=fsync"
        with filled(node, but_for=2**20), site.popen("ssh", lease_id, "--", write) as writing:
            assert "disk is full" in site.wait_for_state(lease_id, "vm1", "paused")["reason"]
            until(lambda: machine_events(site, lease_id))
            (node.pool / "filler").unlink()
            assert writing.wait(100) == 0
        until(lambda: site.client.get(lease_id)["usable"], 60, pause=0.3)


@pytest.mark.slow
def test_check_config_boots_a_vm_on_each_host_and_leaves_nothing(linux_site, guests):
    def check(**sections):
        done = run("haizead", "check-config", "--config", linux_site.configure(**sections).daemon.config, "--boot")
        assert not any(node.domains() or node.files() for node in linux_site.nodes.values())
        return done.returncode, done.stdout

    status, said = check(scheduling={"save_space": 0}, images={"cache": 0})
    assert (status, said.count("a VM of linux answered on SSH")) == (0, 2), said
    status, said = check(
        images={"catalogue": [{"id": "toy", "path": str(guests["counter"])}]}, enactment={"boot_timeout": 1}
    )
    assert (status, said.count("The image needs cloud-init"), said.count("         | ")) == (1, 2, 40), said
    status, said = check(network={"kind": "devices", "devices": "absent[1-2]", "loopback": False})
    assert (status, said.count("no VM starts"), "absent2" in said) == (1, 2, True), said
