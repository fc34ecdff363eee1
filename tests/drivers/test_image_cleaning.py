"""A saved image is clean, or is refused, whatever the guest and the host lack."""

import re
import subprocess
from pathlib import Path

import pytest

from haizead.drivers.catalogue import MIB
from haizead.drivers.host_driver import HostError, SshKeys, VmSpec
from haizead.drivers.image_secrets import require_no_secrets
from haizead.drivers.keys import LeaseKeys
from haizead.drivers.libvirt import imaging
from haizead.drivers.libvirt.seed import files_of, seed_disk

LEASE, EARLIER = LeaseKeys(b"secret"), LeaseKeys(b"the lease before")
KEYS = SshKeys(LEASE.host_key(1), LEASE.login_key())
ANY_PRIVATE_KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNzaC1rZXktdjE"


def vendor_data(lease):
    keys = SshKeys(lease.host_key(1), lease.login_key())
    return files_of(seed_disk(VmSpec("haizea-s-1-1", 1, "vm1", "", 1, 128, "", 0, "", "", keys=keys)))["vendor-data"]


@pytest.mark.parametrize(
    ("left", "named"),
    [(KEYS.lease.private, "private SSH key"), (KEYS.host.private, "host key"), (vendor_data(EARLIER), "cloud-init")],
    ids=["lease", "host", "earlier seed"],
)
def test_a_key_that_is_left_anywhere_in_the_file_is_found(tmp_path, left, named):
    path = tmp_path / "image"
    for offset in (0, *range(MIB - 1100, MIB, 50)):
        path.write_bytes(bytes(offset) + left.encode())
        with pytest.raises(HostError, match=named):
            require_no_secrets(path, KEYS)
    path.write_text(EARLIER.login_key().private + KEYS.lease.public + KEYS.host.public)
    require_no_secrets(path, KEYS)


def leave_deleted_files(door, folder):
    """Small ones, between files that stay."""
    door(
        f"""cd {folder} && for n in $(seq 40); do echo stays >stays$n; echo deleted-$((6 * 7)) >gone$n; sync; done
        rm gone*; sync"""
    )


def found_in(path):
    content = path.read_bytes()
    return [text for text in ("stays", "deleted-42", ANY_PRIVATE_KEY) if text.encode() in content]


def save(site, lease_id):
    return site.haizea("image", "save", lease_id, "1", "course", timeout=900)


def booted(site, **group):
    lease_id = site.lease(group)
    site.wait_until_usable(lease_id)
    return lease_id, lambda command: site.ssh(lease_id, 1, command)


@pytest.mark.slow
@pytest.mark.guest
@pytest.mark.timeout(1200)
def test_with_no_fstrim_and_bash_for_a_shell(linux_site):
    site = linux_site.start()
    lease_id, door = booted(site)
    libraries = re.findall(r"(/\S+/libtinfo\S+) \(", subprocess.check_output(["ldd", "/bin/bash"], text=True))
    for path in ("/bin/bash", *libraries):
        with Path(path).open("rb") as file:
            options = {"stdin": file, "input": None}
            assert site.haizea("ssh", lease_id, "--", f"sudo tee {path} >/dev/null", **options).returncode == 0
    door("sudo chmod +x /bin/bash && sudo ln -sf bash /bin/sh && sudo rm /bin/fstrim")
    assert door("! command -v fstrim && echo ${BASH_VERSION:+bash}") == "bash\n"
    leave_deleted_files(door, ".")

    door("sudo cp .ssh/id_ed25519 /backup")
    refused = save(site, lease_id)
    assert (refused.returncode, "still holds the lease's private SSH key" in refused.stderr) == (1, True), refused
    assert not list(site.daemon.state.glob("images/*"))

    site.wait_until_usable(lease_id)
    door("sudo rm /backup")
    assert (saved := save(site, lease_id)).returncode == 0, saved
    (file,) = site.daemon.state.glob("images/*")
    assert found_in(file) == ["stays"]
    assert file.stat().st_size < 150 * MIB, "the zeros take room"


@pytest.mark.slow
@pytest.mark.guest
@pytest.mark.timeout(1200)
def test_with_small_blocks_a_separate_home_a_partition_that_is_not_mounted_and_swap(linux_site):
    site = linux_site.start()
    lease_id, door = booted(site, resources={"disk": 640})
    table = ["n", "p", "3", "1048576", "+40M", "n", "p", "1179648", "+40M", "w"]
    door(f"printf '%s\\n' {' '.join(table)} | sudo fdisk -u /dev/vda; sync")
    site.client.power(lease_id, 1, "reboot")
    site.wait_until_usable(lease_id)
    door(
        """sudo sh -ec 'for n in 3 4; do mke2fs -b 1024 /dev/vda$n; mkdir /mnt$n; mount -t ext4 /dev/vda$n /mnt$n; done
        cp -a /home/. /mnt3; umount /mnt3; mount -t ext4 /dev/vda3 /home; chmod 777 /mnt4
        (head -c 4096 /dev/zero; yes deleted-$((6 * 7))) | head -c 1048576 >/swap; mkswap /swap
        printf "/dev/vda3 /home ext4 defaults 0 0\\n/swap none swap sw 0 0\\n" >/etc/fstab'"""
    )
    assert door("stat -f -c %S . /mnt4").split() == ["1024", "1024"]
    for folder in (".", "/mnt4"):
        leave_deleted_files(door, folder)
    assert (saved := save(site, lease_id)).returncode == 0, saved
    (file,) = site.daemon.state.glob("images/*")
    assert found_in(file) == ["stays"]

    site.client.release(lease_id)
    copy = site.lease(image={"id": "course"})
    site.wait_until_usable(copy)
    assert site.ssh(copy, 1, "ls -A /home; ls stays* | wc -l; sudo swapon /swap").split() == [
        "haizea",
        "lost+found",
        "40",
    ]


@pytest.mark.slow
@pytest.mark.guest
@pytest.mark.timeout(1200)
def test_where_libvirt_cannot_make_small_clusters_and_where_the_guest_gives_up(linux_site, monkeypatch, tmp_path):
    site = linux_site.start()
    lease_id, door = booted(site)
    leave_deleted_files(door, ".")
    machine = site.machines(lease_id)["vm1"]
    driver, copy = site.driver(machine["host"]), "haizea-test-0-1"
    monkeypatch.setattr(imaging, "CLUSTER_BYTES", 0)
    site.client.power(lease_id, 1, "off")
    driver.copy_for_image(machine["name"], copy, 600)
    driver.download_disk(copy, tmp_path / "image")
    assert int.from_bytes((tmp_path / "image").read_bytes()[20:24]) == 16, "its clusters are not of 64 KiB"
    assert found_in(tmp_path / "image") == ["stays"]

    site.client.power(lease_id, 1, "on")
    site.wait_until_usable(lease_id)
    door("""sudo sh -c 'touch /root/.ssh; echo "/etc/hosts /root/.ssh none bind 0 0" >/etc/fstab'""")
    refused = save(site, lease_id)
    assert (refused.returncode, "/root/.ssh cannot be deleted" in refused.stderr) == (1, True), refused
    assert not list(site.daemon.state.glob("images/*"))
