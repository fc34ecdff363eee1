"""Real guests, through `haizead serve` and the `haizea` command."""

import json
import os
import re
import signal
import time
from io import BytesIO
from xml.etree.ElementTree import fromstring

import pytest

from haizea import Client
from tests.support.checker import steps
from tests.support.keys import public_key
from tests.support.nodes import assert_unbroken, counts, until
from tests.support.processes import run

pytestmark = pytest.mark.libvirt


def push_to_the_other_node(site, disturb=lambda moment: None):
    """A reservation takes node1 for good, and node2 comes free soon after. Returns the victim's id and VM name."""
    node1, node2 = site.nodes.values()
    victim = site.request("1h")
    disturb("start")
    name = site.machine(victim, host="node1", state="running")["name"]
    blocker = site.request("1h", "--no-preemptible")
    site.wait(blocker, "active")
    reservation = site.request("1h", "--start", "+7s")
    disturb("suspend")
    site.wait(victim, "suspended")
    before = len(counts(node1, name))
    site.wait(reservation, "ready")  # until its image is there, it could still move to node2 itself
    site.haizea("cancel", blocker)
    disturb("migrate")
    disturb("resume")
    site.machine(victim, host="node2", state="running")
    until(lambda: len(counts(node2, name)) > before + 5)
    assert before > 5
    assert_unbroken(counts(node2, name))
    return victim, name


def test_a_preempted_guest_counts_on_from_where_it_stopped_on_the_other_node(libvirt_site, nodes):
    victim, name = push_to_the_other_node(libvirt_site.start())
    until(lambda: not nodes[0].files(f"{name}.*") and name not in nodes[0].domains())
    assert str(nodes[0].pool) not in nodes[1].domains()[name].XMLDesc(), "it still leans on the other node's files"
    assert steps(libvirt_site.client.get(victim), "vm")[0]["preempted_by"] == 3
    rates = json.loads(libvirt_site.haizea("rates", "--json").stdout)
    assert [rate["action"] for rate in rates if rate["measured"] > 0] == ["suspend", "resume", "transfer", "migrate"]


def test_kill_9_in_every_action_doubles_leaks_and_loses_nothing(libvirt_site, nodes):
    node1, node2 = nodes
    signs = {
        "start": lambda: node1.files("*-1-1.qcow2"),
        "suspend": lambda: node1.files("*-1-1.save"),
        "migrate": lambda: node2.files("*-1-1.qcow2"),
        "resume": lambda: list(node2.home.glob("run/libvirt/qemu/run/*-1-1.pid")),
    }

    def crash_during(action):
        until(signs[action], pause=0.001)
        libvirt_site.daemon.kill()
        libvirt_site.start()

    victim, name = push_to_the_other_node(libvirt_site.start(), crash_during)
    libvirt_site.wait(3, "active")
    until(lambda: [[each[-4:] for each in node.domains()] for node in nodes] == [["-3-1"], ["-1-1"]])
    assert (node2.running(), node2.files("*.save")) == ([name], [])
    assert not any(step.get("lost") for step in libvirt_site.client.get(victim)["reservations"])
    for lease_id in (victim, 3):
        libvirt_site.haizea("cancel", lease_id)
    libvirt_site.assert_nothing_is_left()


@pytest.mark.parametrize("mishap", [pytest.param("frozen", marks=pytest.mark.slow), "killed"])
def test_a_reservation_leaves_a_dead_node_which_is_cleaned_on_its_return(libvirt_site, nodes, mishap):
    site, (node1, node2) = libvirt_site.start(), nodes
    doomed = site.request("1h", "--cpu", 0.5)
    stale = site.machine(doomed, host="node1", state="running")["name"]
    site.wait(doomed, "active")
    site.haizea("drain", "node2")
    reservation = site.request("1h", "--start", "+14s", "--cpu", 0.5)
    site.haizea("enable", "node2")
    assert steps(site.client.get(reservation), "vm")[0]["hosts"] == {"node1": 1}
    node1.signal(signal.SIGSTOP) if mishap == "frozen" else node1.kill()
    impatient = Client(site.daemon.url, timeout=3)  # less than a call to the frozen node takes to fail
    until(lambda: impatient.get(reservation)["state"] == "active")
    assert site.machine(reservation)["host"] == "node2"
    assert site.machine(reservation)["name"] in node2.running()
    assert site.wait_for_host("node1", "lost")["reason"]
    assert steps(site.client.get(doomed), "vm")[0]["lost"]
    site.haizea("cancel", doomed)
    node1.signal(signal.SIGCONT) if mishap == "frozen" else node1.start()
    site.wait_for_host("node1", "up")
    assert stale not in node1.domains()


def test_a_start_that_timed_out_and_still_happened_is_undone(libvirt_site, nodes):
    site, (node1, node2) = libvirt_site.start(), nodes
    lease_id = site.request("1h", "--start", "now")
    until(lambda: list(node1.home.glob("run/libvirt/qemu/run/*.pid")), pause=0.001)
    node1.signal(signal.SIGSTOP)
    site.machine(lease_id, host="node2", state="running")
    assert site.wait(lease_id, "active")["late_by"] > 0
    node1.signal(signal.SIGCONT)
    site.wait_for_host("node1", "up")
    until(lambda: not node1.domains() and not node1.files())
    assert len(node2.running()) == 1


def test_a_restart_of_libvirt_or_of_the_daemon_leaves_guests_running(libvirt_site, nodes):
    site = libvirt_site.start("enactment.lost_after=1m")
    name = site.machine(site.request("1h"), state="running")["name"]
    site.wait(1, "active")
    nodes[0].kill()
    site.wait_for_host("node1", "unreachable")
    site.daemon.process.terminate()
    assert site.daemon.process.wait(10) == 0
    site.daemon.kill()
    site.start("enactment.lost_after=1m")
    nodes[0].start()
    site.wait_for_host("node1", "up")
    assert (site.machine(1, state="running")["name"], len(steps(site.client.get(1), "vm"))) == (name, 1)
    assert_unbroken(counts(nodes[0], name))


def test_orphans_are_removed_and_other_peoples_domains_are_not(libvirt_site, nodes):
    site, node = libvirt_site.start(), nodes[0]
    ours = site.machine(site.request("1h"), state="running")["name"]
    xml = node.domains()[ours].XMLDesc()
    uuid, tag = fromstring(xml).findtext("uuid"), re.search("<metadata.*</metadata>", xml, re.DOTALL)[0]
    site.daemon.kill()
    bare = xml.replace(f"<uuid>{uuid}</uuid>", "")
    names = {"orphan": ours.replace("-1-1", "-77-1"), "untagged": ours.replace("-1-1", "-78-1"), "other": "database"}
    for kind, name in names.items():
        node.connection.defineXML(bare.replace(tag, tag if kind == "orphan" else "").replace(ours, name))
    (node.pool / "notes.txt").touch()
    site.start()
    until(lambda: names["orphan"] not in node.domains())
    assert node.domains().keys() == {ours, names["untagged"], "database"}
    assert (node.running(), len(node.files("notes.txt"))) == ([ours], 1)


def test_a_lease_is_done_when_all_its_guests_have_powered_off(libvirt_site):
    site = libvirt_site.start()
    lease = site.wait(site.request("1h", "--vms", 2, "--image", "brief"), "done")
    assert steps(lease, "shutdown") == []
    site.assert_nothing_is_left()


def test_a_guest_that_is_killed_is_not_taken_for_finished(libvirt_site, nodes):
    site = libvirt_site.start()
    name = site.machine(site.request("1h", "--start", "now"), state="running")["name"]
    site.wait(1, "active")
    until(lambda: counts(nodes[0], name))
    nodes[0].domains()[name].destroy()
    assert "without shutting down. Its disks are kept as lease-1." in site.wait(1, "failed")["reason"]
    until(lambda: not nodes[0].domains())
    site.request("1h", "--disks", "lease-1")
    site.machine(2, state="running")
    register, disk = until(lambda: counts(nodes[0], name.replace("-1-1", "-2-1")))[0]
    assert register < disk
    site.haizea("cancel", 2)
    until(lambda: site.haizea("disks", "remove", "lease-1").returncode == 0)
    site.assert_nothing_is_left()


@pytest.mark.slow
def test_a_lease_ends_cleanly_although_one_of_its_vms_has_gone(libvirt_site, nodes):
    site = libvirt_site.start()
    site.wait(site.request("6s", "--vms", 2, "--start", "now"), "active")
    nodes[0].domains()[site.machine(1, host="node1")["name"]].destroy()
    site.wait(1, "done")
    site.assert_nothing_is_left()


def test_a_guest_that_powers_off_stays_off_or_boots_again_as_its_lease_says(libvirt_site, nodes):
    site = libvirt_site.start()
    kept, restarted = (site.request("1h", "--image", "brief", "--on-poweroff", wish) for wish in ("keep", "restart"))
    vm = site.machine(restarted, state="running")
    until(lambda: any(disk > register for register, disk in counts(site.nodes[vm["host"]], vm["name"])))
    assert site.machine(kept, state="off")
    assert [site.client.get(each)["state"] for each in (kept, restarted)] == ["active"] * 2


def test_an_image_that_is_saved_from_a_guest_has_what_that_wrote(libvirt_site, nodes):
    config = libvirt_site.daemon.config
    config.write_text(config.read_text().replace('"path":', '"ssh": false, "path":'))
    site = libvirt_site.start()
    site.wait(original := site.request("1h"), "active")
    assert site.haizea("image", "save", original, "counted").returncode == 0
    assert site.machine(original, state="running")
    copy = site.machine(site.request("1h", "--image", "counted"), state="running")
    register, disk = until(lambda: counts(site.nodes[copy["host"]], copy["name"]))[0]
    assert register == 1 < disk


def test_a_guest_is_asked_to_stop_and_then_made_to(libvirt_site, nodes):
    site = libvirt_site.start("scheduling.shutdown_time=8")
    polite, stubborn = (site.request("1s", "--image", image) for image in ("counter", "stubborn"))
    site.wait(polite, "done")
    assert (site.client.get(stubborn)["state"], len(nodes[1].running())) == ("active", 1)
    site.wait(stubborn, "done")
    site.assert_nothing_is_left()


def test_names_and_user_data_arrive_as_text(libvirt_site, nodes, tmp_path):
    from pycdlib import PyCdlib

    name = "</description><name>x</name>&amp; $(touch pwned) `id` ';\"é"
    user_data = f"#!/bin/sh\necho <![CDATA[ {name} ]]> \\n | tee *\n"
    key = public_key("me") + ' me@"here": {x}'
    (tmp_path / "data").write_text(user_data)
    (tmp_path / "key.pub").write_text(key + "\n")
    site = libvirt_site.start()
    lease_id = site.request("1h", "--name", name, "--user-data", tmp_path / "data", "--ssh-key", tmp_path / "key.pub")
    vm = site.machine(lease_id, state="running")["name"]
    assert fromstring(nodes[0].domains()[vm].XMLDesc()).findtext("description") == f"Lease 1: {name}"
    disk, files = PyCdlib(), {"/user-data": BytesIO(), "/meta-data": BytesIO()}
    disk.open(str(nodes[0].pool / f"{vm}.seed"))
    for path, content in files.items():
        disk.get_file_from_iso_fp(content, rr_path=path)
    assert files["/user-data"].getvalue().decode() == user_data
    assert json.loads(files["/meta-data"].getvalue())["public-keys"] == [key]
    assert "CDATA" not in site.haizea("show", lease_id, "--json").stdout


def test_a_base_image_is_cached_but_never_deleted_while_it_is_in_use(libvirt_site, nodes, guests):
    site, node = libvirt_site.start("images.cache=1"), nodes[0]
    site.haizea("drain", "node2")
    name = site.machine(site.request("1h", "--cpu", 0.5), state="running")["name"]
    (base,) = node.files("*-image-*[0-9a-f]")
    guests["counter"].touch()  # a new version, which the catalogue prefers from now on
    site.wait(site.request("1s", "--cpu", 0.5, "--image", "stubborn"), "done")
    until(lambda: node.files("*-image-*[0-9a-f]") == [base])
    assert_unbroken(counts(node, name))
    site.haizea("cancel", 1)
    site.wait(site.request("1s"), "done")
    until(lambda: not node.domains() and not base.exists())
    time.sleep(2)
    assert len(node.files("*-image-*[0-9a-f]")) == 1


def test_hosts_are_sized_by_discovery_and_remembered(libvirt_site, nodes):
    config = json.loads(libvirt_site.daemon.config.read_text())
    del config["site"]["hosts"][0]["resources"]
    libvirt_site.daemon.config.write_text(json.dumps(config))
    _, memory, cpus, *_ = nodes[0].connection.getInfo()
    for _ in range(2):
        host = libvirt_site.start("enactment.reserve={cpu: 0, memory: 100}").client.hosts()[0]
        assert (host["capacity"]["cpu"], host["capacity"]["memory"]) == (cpus, memory - 100)
        libvirt_site.daemon.kill()
        if nodes[0].pid:
            nodes[0].kill()
    assert host["state"] == "unreachable"


def test_check_config_says_what_is_missing(libvirt_site, nodes, guests):
    check = ["haizead", "check-config", "--config", libvirt_site.daemon.config]
    healthy = run(*check)
    assert (healthy.returncode, "node2: offers cpu 1" in healthy.stdout) == (0, True)
    nodes[1].kill()
    guests["brief"].unlink()
    sick = run(*check, "--set", "enactment.template=null")
    problems = [line.split()[1:3] for line in sick.stdout.splitlines() if line.startswith("PROBLEM")]
    assert (sick.returncode, [words[0] for words in problems]) == (1, ["image", "node1:", "node2:"])
    assert "virsh net-start default" in sick.stdout


@pytest.mark.slow
def test_a_qemu_that_hangs_is_destroyed_all_the_same(libvirt_site, nodes):
    site = libvirt_site.start()
    name = site.machine(site.wait(site.request("3s"), "active")["id"])["name"]
    os.kill(int((nodes[0].home / f"run/libvirt/qemu/run/{name}.pid").read_text()), signal.SIGSTOP)
    site.wait(1, "done")
    site.assert_nothing_is_left()


@pytest.mark.slow
def test_a_freeze_in_the_middle_of_a_resume_loses_no_work(libvirt_site, nodes):
    site, node2 = libvirt_site.start("enactment.lost_after=2m"), nodes[1]
    name = site.machine(site.request("1h"), state="running")["name"]
    site.wait(1, "active")
    site.haizea("drain", "node1")
    until(lambda: list(node2.home.glob("run/libvirt/qemu/run/*.pid")), pause=0.001)
    node2.signal(signal.SIGSTOP)
    site.wait_for_host("node2", "unreachable")
    node2.signal(signal.SIGCONT)
    lease = until(lambda: (lease := site.client.get(1))["state"] == "active" and lease)
    before = len(counts(node2, name))
    until(lambda: len(counts(node2, name)) > before)
    assert_unbroken(counts(node2, name))
    assert not any(step.get("lost") for step in lease["reservations"])


@pytest.mark.slow
def test_shares_of_a_disk_become_limits_that_follow_the_neighbours(libvirt_site, nodes):
    config = json.loads(libvirt_site.daemon.config.read_text())
    config["site"]["hosts"][0]["resources"] |= {"cpu": 2, "disk_bandwidth": 12}
    libvirt_site.daemon.config.write_text(json.dumps(config))
    site = libvirt_site.start()

    def limit_of(lease_id):
        machine = site.machine(lease_id, host="node1", state="running")
        return nodes[0].domains()[machine["name"]].blockIoTune("vda")["total_bytes_sec"] / 2**20

    first = site.request("1h", "--resource", "disk_bandwidth=2")
    until(lambda: limit_of(first) == 12)
    second = site.request("1h", "--resource", "disk_bandwidth=4MiB/s")
    until(lambda: (limit_of(first), limit_of(second)) == (4, 8))
    site.haizea("cancel", second)
    until(lambda: limit_of(first) == 12)
