"""A key that Haizea gave a VM, and gives no longer, does not open it from its next boot."""

import json
from contextlib import closing, suppress
from subprocess import TimeoutExpired

import pytest
from pycdlib.pycdlibexception import PyCdlibException

from haizead.drivers.host_driver import GuestKeys, SshKeys, VmSpec
from haizead.drivers.key_updates import POLLS_AFTER_A_FAILURE
from haizead.drivers.keys import LeaseKeys
from haizead.drivers.libvirt.seed import files_of, seed_disk, with_keys
from sandbox.full_guest import full_guest
from tests.support.folder_site import FolderSite
from tests.support.linux_site import LinuxSite
from tests.support.nodes import until
from tests.support.processes import program, run

NAMES = "stored", "asked", "by-hand", "added", "configured", "later"
KEYS = {name: LeaseKeys(name.encode()).login_key() for name in NAMES}
PUBLIC = {name: key.public for name, key in KEYS.items()}


def test_a_seed_with_other_keys_is_as_if_it_had_been_made_with_them():
    lease = LeaseKeys(b"secret")
    keys = SshKeys(lease.host_key(1), lease.login_key())
    spec = VmSpec("haizea-s-1-1", 1, "vm1", "", 1, 128, "", 0, "image", "raw", "a '\n# b", "#!/bin/sh é", keys)
    seed = seed_disk(spec._replace(notice="It's kept."))
    assert with_keys(seed, GuestKeys(spec.ssh_key, lease.login_key())) is None
    for ssh_key in (None, "\n".join(PUBLIC.values())):
        changed = with_keys(seed, GuestKeys(ssh_key, keys.lease))
        assert len(changed) <= len(seed)
        found, made = files_of(changed), files_of(seed_disk(spec._replace(ssh_key=ssh_key, notice="It's kept.")))
        lines = found["vendor-data"].splitlines(keepends=True)
        found["vendor-data"] = "".join(line for line in lines if not line.startswith("first_authorized_base64="))
        assert found == made


@pytest.fixture
def site(custom_bed, tmp_path, monkeypatch):
    with closing(FolderSite(custom_bed, tmp_path, monkeypatch, has_ssh=True)) as site:
        yield site


@pytest.fixture
def lab(site):
    """A daemon, and the keys that each VM would boot with, by the end of its name."""
    seeds = {}

    def set_keys(vm, keys):
        seeds[vm.split("-", 2)[2]] = keys
        return True

    for host in site.hosts.values():
        host.set_keys = set_keys
    daemon = site.start(projects={"red": {}}, users={"boss": {"admin": True, "projects": "red"}}).daemon
    for name in ("ada", "ben"):
        daemon.call("user.add", daemon.as_user("boss"), name=name, projects=["red"])
    daemon.call("key.add", daemon.as_user("ada"), key=PUBLIC["stored"])
    return daemon, seeds


def test_keys_that_cannot_be_written_are_tried_again_but_not_at_every_survey(site, caplog):
    for host in site.hosts.values():
        host.set_keys = lambda *_: 1 / 0
    site.start().call("lease.create", duration=600)
    site.wait(2 * POLLS_AFTER_A_FAILURE)
    assert sum("Cannot update the SSH keys" in line for line in caplog.messages) == 2


def test_a_running_vm_follows_its_owners_keys_and_has_none_once_they_are_removed(lab):
    daemon, seeds = lab
    ada, steps = daemon.as_user("ada"), []
    daemon.call("lease.create", ada, duration=600, ssh_key=PUBLIC["asked"])
    for method, caller, fields in (
        ("key.add", ada, {"key": PUBLIC["added"]}),
        ("key.remove", ada, {"key": PUBLIC["stored"]}),
        ("user.remove", daemon.as_user("boss"), {"name": "ada"}),
    ):
        daemon.call(method, caller, **fields)
        daemon.wait(10)
        steps.append({name for name in NAMES if PUBLIC[name] in (seeds["1-1"].ssh_key or "")})
    assert steps == [{"asked", "stored", "added"}, {"asked", "added"}, set()]


def test_a_removed_students_seat_takes_neither_their_key_nor_the_one_that_they_were_given(lab):
    daemon, seeds = lab
    daemon.call("lease.create", daemon.as_user("boss"), duration=600, seats=["ada", "ben"])
    daemon.wait(10)
    before = dict(seeds)
    assert PUBLIC["stored"] in before["1-1"].ssh_key
    daemon.call("user.remove", daemon.as_user("boss"), name="ada")
    daemon.wait(10)
    assert seeds["1-1"].ssh_key == seeds["1-2"].ssh_key == before["1-2"].ssh_key
    assert [seeds[vm].lease.public == before[vm].lease.public for vm in ("1-1", "1-2")] == [False, True]


class Door:
    """Tries keys on a lease's VM, through the tunnel of an admin."""

    def __init__(self, site, lease_id, boot_s):
        self.site, self.lease_id, self.boot_s = site, lease_id, boot_s
        site.wait_until_usable(lease_id, "boss", boot_s)

    def run(self, command):
        return self.site.ssh(self.lease_id, 1, command, "boss")

    def opened_by(self, login="haizea", keys=KEYS):
        site, config = self.site, self.site.folder / "ssh_config"
        lines = site.haizea("ssh-config", self.lease_id, user="boss").stdout.splitlines()
        config.write_text("\n".join(line for line in lines if "IdentityFile" not in line))
        opened = set()
        for name, key in keys.items():
            (file := site.folder / name).touch(0o600)
            file.write_text(key.private)
            options = "-F", config, "-i", file, "-l", login, "-oBatchMode=yes", "-oIdentitiesOnly=yes"
            done = run(program("ssh"), *options, f"vm1.lease{self.lease_id}", "true", env=site.environment("boss"))
            assert done.returncode == 0 or "Permission denied" in done.stderr, done.stderr
            if done.returncode == 0:
                opened.add(name)
        return opened

    def after(self, reboot):
        def boot_id():
            return self.type("cat /proc/sys/kernel/random/boot_id")

        old = until(boot_id, self.boot_s)
        reboot()
        until(lambda: boot_id() not in ("", old), self.boot_s, pause=2)
        return self

    def type(self, command):
        """A guest that goes down meanwhile may never answer."""
        with suppress(TimeoutExpired):
            return self.site.haizea("ssh", self.lease_id, "--", command, user="boss", timeout=45).stdout
        return ""

    def wait_for_seed(self, without):
        def is_written():
            with suppress(PyCdlibException, ValueError):  # half written
                return without not in files_of(self.seed().read_bytes())["meta-data"]

        until(is_written, pause=0.3)

    def seed(self):
        (found,) = (path for node in self.site.nodes.values() for path in node.files(f"*-{self.lease_id}-1.seed"))
        return found

    def end(self):
        self.site.client.release(self.lease_id)
        until(lambda: not any(node.domains() for node in self.site.nodes.values()), 180)


def enrol(site, *keys):
    site.tokens["ada"] = site.client.add_user("ada", project="red")["token"]
    for name in keys:
        site.client_of("ada").add_key(PUBLIC[name])
    return site.client_of("ada")


@pytest.mark.slow
@pytest.mark.guest
@pytest.mark.timeout(1200)
def test_however_a_small_guest_boots(linux_site):
    site = linux_site.start()
    ada = enrol(site, "stored", "added", "later")
    door = Door(site, site.lease(user="ada", disks="work", ssh_key=PUBLIC["asked"], on_poweroff="restart"), 180)
    door.run(f"echo {PUBLIC['by-hand']} >> .ssh/authorized_keys; sync")
    left = {"stored", "added", "later", "asked", "by-hand"}
    assert door.opened_by() == left

    def reboot_from_inside():
        door.wait_for_seed(without=PUBLIC["added"])
        door.type("sudo reboot")

    for name, reboot in {
        "stored": lambda: ada.power(door.lease_id, 1, "reboot"),
        "added": reboot_from_inside,
        "later": lambda: door.type("sudo poweroff"),
    }.items():
        ada.remove_key(PUBLIC[name])
        left.remove(name)
        assert door.after(reboot).opened_by() == left

    door.run(f"echo {PUBLIC['stored']} >> .ssh/authorized_keys; sync")
    ada.add_key(PUBLIC["added"])
    assert door.after(lambda: ada.power(door.lease_id, 1, "reboot")).opened_by() == {"stored", "added"} | left
    old = KEYS["stored"]._replace(private=ada.call("lease.credentials", {"id": door.lease_id})["private_key"])
    door.end()
    site.client.remove_user("ada")
    door = Door(site, site.lease(user="boss", disks="work"), 180)
    assert door.opened_by(keys=KEYS | {"old lease": old}) == {"by-hand", "stored"}


@pytest.mark.slow
@pytest.mark.guest
@pytest.mark.timeout(900)
def test_a_disk_and_a_seed_as_release_2_1_0_left_them(linux_site):
    site = linux_site.start()
    ada = enrol(site, "stored", "added")
    door = Door(site, site.lease(user="ada", disks="work", ssh_key=PUBLIC["asked"]), 180)
    door.run(f"echo {PUBLIC['by-hand']} >> .ssh/authorized_keys; sudo rm /etc/haizea/given_keys; sync")
    seed = door.seed().read_bytes()
    door.seed().write_bytes(seed[: len(seed) - 65536])  # it has no room to spare
    ada.remove_key(PUBLIC["stored"])
    for number in range(15):
        ada.add_key(f"{LeaseKeys(str(number).encode()).login_key().public} {'long ' * 40}")
    assert door.after(lambda: ada.power(door.lease_id, 1, "reboot")).opened_by() == {"added", "asked", "by-hand"}
    assert door.seed().stat().st_size > len(seed)

    door.run("sudo rm /etc/haizea/given_keys; sync")
    door.end()
    assert Door(site, site.lease(user="boss", disks="work"), 180).opened_by() == {"by-hand"}


@pytest.mark.slow
@pytest.mark.guest
@pytest.mark.timeout(3000)
def test_the_default_user_of_a_full_guest(nodes, logged_daemon, as_root):
    site = LinuxSite(logged_daemon, nodes, full_guest(), memory=512)
    site.start(enactment={"boot_timeout": 1500}, scheduling={"shutdown_time": 60})
    ada = enrol(site, "stored", "added", "configured")
    own = f"#cloud-config\n{json.dumps({'ssh_authorized_keys': [PUBLIC['configured']]})}"
    door = Door(site, site.lease(user="ada", disks="work", ssh_key=PUBLIC["asked"], user_data=own), 1500)
    door.run(f"echo {PUBLIC['by-hand']} | sudo tee -a ~debian/.ssh/authorized_keys; sync")
    assert door.opened_by("debian") == {"stored", "added", "configured", "asked", "by-hand"}

    door.run("sudo rm /etc/haizea/given_keys; sync")  # as release 2.1.0 left it
    ada.remove_key(PUBLIC["configured"])
    ada.remove_key(PUBLIC["stored"])
    door.wait_for_seed(without=PUBLIC["stored"])
    assert door.after(lambda: door.type("sudo reboot")).opened_by("debian") == {
        "added",
        "configured",
        "asked",
        "by-hand",
    }

    door.end()
    site.client.remove_user("ada")
    door = Door(site, site.lease(user="boss", disks="work"), 1500)
    assert (door.opened_by("debian"), door.opened_by()) == ({"by-hand"}, set())
