"""What a user writes in a real Linux guest outlasts the lease, on kept disks or in an image."""

import pytest

from sandbox.full_guest import full_guest
from tests.support.linux_site import LinuxSite
from tests.support.nodes import until

pytestmark = pytest.mark.guest

SECRET = "a-secret-in-user-data"
ANY_PRIVATE_KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjE"  # programs have only the first line


def hosts_of_disks(site):
    return [disks["hosts"] for disks in site.client.disks() if "moving" not in disks]


def host_keys(site, lease_id, machine):
    """The one that Haizea gives it, and the one that it makes itself."""
    command = "for key in haizea_host_key ssh_host_ed25519_key; do sudo ssh-keygen -yf /etc/ssh/$key; done"
    return [line.split()[1] for line in site.ssh(lease_id, machine, command).splitlines()]


def end(site, lease_id):
    site.client.release(lease_id)
    until(lambda: not any(node.domains() for node in site.nodes.values()), 120)


def keep_a_file(site, boot_s):
    first = site.lease({"resources": {"node1": 1}}, disks="thesis")
    site.wait_until_usable(first, seconds=boot_s)
    site.ssh(first, 1, "echo chapter one > thesis.txt; sync")
    end(site, first)
    site.daemon.kill()
    site.daemon.start()
    assert hosts_of_disks(site) == [{"node1": 1}]

    assert "thesis" in site.haizea("drain", "node1", user="boss").stdout
    until(lambda: hosts_of_disks(site) == [{"node2": 1}], 300)
    until(lambda: not site.nodes["node1"].files())
    second = site.lease(disks="thesis", user_data=f"#!/bin/sh\n# {SECRET}\ntouch /tmp/ran\n")
    assert site.wait_until_usable(second, seconds=boot_s)["machines"][0]["host"] == "node2"
    assert site.ssh(second, 1, "cat thesis.txt") == "chapter one\n"
    assert site.ssh(second, 1, "cat .ssh/authorized_keys").count("ssh-ed25519") == 1, "the first lease's key is left"
    until(lambda: site.haizea("ssh", second, "--", "test -e /tmp/ran").returncode == 0, boot_s)
    site.client.call("host.enable", {"name": "node1"})
    return second


def copy_it_as_an_image(site, original, boot_s):
    keys = host_keys(site, original, 1)
    private_key = site.client.call("lease.credentials", {"id": original})["private_key"]
    assert private_key.startswith(ANY_PRIVATE_KEY)
    saved = site.haizea("image", "save", original, "1", "course", timeout=2 * boot_s)
    assert (saved.returncode, saved.stdout.endswith(" is saved.\n")) == (0, True), saved
    (file,) = (site.daemon.state / "images").iterdir()
    content = file.read_bytes()
    assert [text for text in ("chapter one", SECRET, ANY_PRIVATE_KEY) if text.encode() in content] == ["chapter one"]
    site.wait_until_usable(original, seconds=boot_s)
    assert site.ssh(original, 1, "cat thesis.txt") == "chapter one\n"
    end(site, original)

    copies = site.lease({"vms": 2}, image={"id": "course"})
    site.wait_until_usable(copies, seconds=boot_s)
    assert [site.ssh(copies, vm, "hostname; cat thesis.txt") for vm in (1, 2)] == [
        "vm1\nchapter one\n",
        "vm2\nchapter one\n",
    ]
    assert len({*keys, *host_keys(site, copies, 1), *host_keys(site, copies, 2)}) == 6
    assert "there is no image" in site.haizea("request", "--duration", "1m", "--image", "course", user="bob").stderr


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_hosts_shutdown_does_not_end_a_lease_and_the_users_own_does(linux_site):
    """Its guest has an agent, through which libvirt would shut it down unseen."""
    del linux_site.tree["enactment"]["grace"]
    site = linux_site.start()
    (vm,) = site.wait_until_usable(lease_id := site.lease())["machines"]
    assert "Its disks are deleted 7d after it ends" in site.ssh(lease_id, 1, "cat /run/haizea/notice")
    site.ssh(lease_id, 1, "echo chapter one > thesis.txt; sudo date -s @1000000000")
    site.driver(vm["host"]).refresh_guest(vm["name"])
    assert int(site.ssh(lease_id, 1, "date +%s")) > 1_500_000_000

    site.nodes[vm["host"]].domains()[vm["name"]].shutdown()  # as libvirt-guests does
    until(lambda: "stopped by its host" in str([*site.client.events(lease=lease_id)]), 60)
    until(lambda: site.client.get(lease_id)["usable"], 180)
    assert site.ssh(lease_id, 1, "cat thesis.txt") == "chapter one\n"
    site.haizea("ssh", lease_id, "--", "sudo poweroff")
    assert site.client.wait(lease_id, state="done", timeout=60)["reason"].endswith("Its guests powered off.")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_small_guests(linux_site):
    copy_it_as_an_image(linux_site.start(images={"cache": 0}), keep_a_file(linux_site, 180), 180)


@pytest.mark.slow
@pytest.mark.timeout(3000)
def test_full_guests_with_the_real_cloud_init(nodes, logged_daemon, as_root):
    site = LinuxSite(logged_daemon, nodes, full_guest(), memory=512)
    site.start(enactment={"boot_timeout": 1500}, scheduling={"shutdown_time": 60}, images={"cache": 0})
    copy_it_as_an_image(site, keep_a_file(site, 1500), 1500)
