"""A pool with no room left gives a clear error, and costs nobody their work."""

import os

import pytest

from tests.support.nodes import assert_unbroken, counts, filled, small_pool, until

pytestmark = [pytest.mark.libvirt, pytest.mark.slow]


@pytest.fixture
def site(libvirt_site, nodes, as_root):
    config = libvirt_site.daemon.config
    config.write_text(config.read_text().replace('"path":', '"ssh": false, "path":'))
    with small_pool(nodes[0], 99), small_pool(nodes[1], 99):
        yield libvirt_site.start()
        libvirt_site.daemon.kill()


def events(site, kind):
    return [each for each in site.client.events() if each["type"] == kind]


def boot_and_count(site, *args):
    site.wait(lease_id := site.request("1h", *args), "active")
    vm = site.machine(lease_id, state="running")
    return lease_id, until(lambda: counts(site.nodes[vm["host"]], vm["name"])[5:])[-1]


def test_a_lease_goes_to_another_host_and_the_full_one_is_set_aside_until_it_has_room(site, nodes):
    with filled(nodes[0]):
        lease_id = site.request("1h")
        assert site.machine(lease_id, state="running")["host"] == "node2"
        assert "node1: its pool is full" in site.wait(lease_id, "active")["reason"]
        assert "its pool is full" in site.wait_for_host("node1", "set aside")["reason"]
        assert "set aside" in site.haizea("hosts").stdout
    site.wait_for_host("node1", "up")
    site.client.cancel(lease_id)
    site.assert_nothing_is_left()


def test_disks_stay_where_they_are_if_the_other_host_is_full(site, nodes):
    lease_id, (_, reached) = boot_and_count(site, "--disks", "thesis")
    site.client.release(lease_id)
    until(lambda: not nodes[0].domains())
    with filled(nodes[1]):
        site.client.drain("node1")
        (news,) = until(lambda: events(site, "disks"))
        assert (news["what"], "node2: its pool is full" in news["reason"]) == ("not moved", True)
        until(lambda: [path.name for path in nodes[1].files()] == ["filler"])
        site.client.enable("node1")
        register, disk = boot_and_count(site, "--disks", "thesis")[1]
        assert disk >= register + reached


@pytest.mark.parametrize("room", [0, 2**19], ids=["to begin", "to finish"])
def test_a_save_with_no_room_leaves_the_vm_running_and_no_image(site, nodes, room, tmp_path):
    (tmp_path / "large.raw").write_bytes((tmp_path / "counter.img").read_bytes() + os.urandom(2**22))
    site.client.add_image(tmp_path / "large.raw", "large", ssh=False)
    lease_id, _ = boot_and_count(site, "--image", "large")
    before = nodes[0].files()
    with filled(nodes[0], but_for=room):
        done = site.haizea("image", "save", lease_id, "copy")
    assert (done.returncode, "pool" in done.stderr, "full" in done.stderr) == (1, True, True)
    assert site.machine(lease_id, state="running")
    until(lambda: nodes[0].files() == before)
    assert len(list(site.daemon.state.glob("images/*"))) == 1


def test_a_suspend_with_no_room_keeps_the_disk(site, nodes):
    lease_id, (_, reached) = boot_and_count(site)
    assert_unbroken(counts(nodes[0], name := site.machine(lease_id)["name"]))
    with filled(nodes[0], but_for=2**16):
        site.client.drain("node1")
        until(lambda: "It boots again from its disks" in str(events(site, "state")))
        site.machine(lease_id, host="node2", state="running")
    register, disk = until(lambda: counts(nodes[1], name))[-1]
    assert disk >= register + reached
