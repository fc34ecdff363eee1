"""A real guest's disk through a fault at every step of suspend, move, resume, save, keep and drain."""

import json
import re
import subprocess
import sys
from contextlib import suppress
from itertools import count

import pytest

from haizea import Client, Fault, Unreachable
from tests.support.nodes import counts, until
from tests.support.processes import ROOT

pytestmark = [pytest.mark.libvirt, pytest.mark.slow, pytest.mark.timeout(1800)]

OTHER = {"node1": "node2", "node2": "node1"}


def count_on(disk):
    """What the guest last wrote there, or 0 if that cannot be read."""
    source = "json:" + json.dumps({"driver": "qcow2", "file": {"filename": str(disk)}, "backing": None})
    dump = subprocess.run(["qemu-io", "-rU", "-c", "read -v 512 2", source], capture_output=True, text=True).stdout
    return int(found[2] + found[1], 16) if (found := re.match(r"00000200: +(\w\w) (\w\w)", dump)) else 0


class Story:
    """A user and an operator who keep at it, whatever goes wrong."""

    def __init__(self, site):
        self.site, self.reached, self.serials = site, 0, count()
        self.client = Client(site.daemon.url, timeout=60)

    def copies(self):
        return [disk for node in self.site.nodes.values() for disk in node.files("haizea-*-[1-9]*-1.qcow2")]

    def insist(self, attempt):
        def once():
            is_dead = self.site.daemon.process.poll() is not None
            # Twice, since a move may pass between listing the copies and reading them.
            newest = max((count_on(disk) for _ in range(2) for disk in self.copies()), default=0)
            assert newest >= self.reached, "no copy has the guest's work"
            self.reached = newest
            if is_dead:
                self.site.daemon.kill()
                with suppress(AssertionError):  # it may die again at once
                    self.site.daemon.start()
            try:
                return attempt()
            except (Fault, Unreachable) as error:
                print(error)

        return until(once, 400, 0.2)

    def running(self, but_on=None):
        """The lease's id and its VM."""
        if not (leases := [*self.client.leases()]):
            self.client.request(duration="1h", disks="work", resources={"memory": 16})
        elif (lease := self.client.get(leases[0]["id"]))["state"] == "active":
            (vm,) = lease["machines"]
            if vm.get("state") == "off":  # a save was cut off
                self.client.call("machine.power", {"id": lease["id"], "machine": 1, "action": "on"})
            elif vm["host"] != but_on and counts(self.site.nodes[vm["host"]], vm["name"])[-1:] > [(0, 0)]:
                return lease["id"], vm
        return None

    def saved(self, name):
        if name in [each["id"] for each in self.client.images()]:
            return True
        return (found := self.running()) and self.client.save_image(found[0], 1, name)

    def removed(self, name):
        return name not in [each["id"] for each in self.client.images()] or self.client.remove_image(name)

    def ended(self):
        for lease in self.client.leases():
            self.client.cancel(lease["id"])
        return not [*self.client.leases()] and not any(host["vms"] for host in self.client.hosts())

    def idle_disks_on(self):
        (disks,) = self.client.disks()
        return None if "moving" in disks or "lease" in disks else next(iter(disks["hosts"]))

    def drain(self, host, is_left):
        self.insist(lambda: self.client.drain(host))
        self.insist(is_left)
        self.insist(lambda: self.client.call("host.enable", {"name": host}))

    def tell(self):
        booted_from = self.reached
        _, vm = self.insist(self.running)
        assert counts(self.site.nodes[vm["host"]], vm["name"])[-1][1] > booted_from, "it has an older disk"
        self.drain(vm["host"], lambda: self.running(but_on=vm["host"]))
        name = f"image{next(self.serials)}"
        self.insist(lambda: self.saved(name))
        (image,) = (self.site.daemon.state / "images").iterdir()
        assert count_on(image) > booted_from
        self.insist(lambda: self.removed(name))
        self.insist(self.ended)
        home = self.insist(self.idle_disks_on)
        self.drain(home, lambda: self.idle_disks_on() == OTHER[home])
        self.insist(lambda: [disk.parents[1].name for disk in self.copies()] == [OTHER[home]])


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("kind", ["fails", "dies", "loses"])
def test_a_whole_copy_always_exists_and_nothing_is_left_that_no_one_owns(libvirt_site, monkeypatch, kind, moment):
    daemon = libvirt_site.daemon
    (done := daemon.config.with_name("steps")).touch()
    daemon.program = [sys.executable, "-m", "tests.support.with_faults", kind, moment, done]
    daemon.config.write_text(daemon.config.read_text().replace('"path":', '"ssh": false, "path":'))
    monkeypatch.chdir(ROOT)
    story, steps = Story(libvirt_site.start()), None
    while steps != (steps := done.read_text()):  # until it meets no new step
        story.tell()
    print(steps, len(steps.splitlines()), "steps")
    assert set(re.findall(r"^\w+", steps, re.MULTILINE)) >= {
        *("start", "suspend", "fetch", "resume", "remove", "fetch_disk", "remove_disk"),
        *("copy_for_image", "download_disk", "put_image", "add"),
    }
    runs = [step for lease in story.client.leases(state="all") for step in lease["reservations"]]
    assert kind == "fails" or not any(run.get("lost") for run in runs), "a restart has cost the guest its memory"
    assert story.reached > 0
    story.client.remove_disks("work")
    libvirt_site.assert_nothing_is_left()
    assert not list(daemon.state.glob("images/*"))
