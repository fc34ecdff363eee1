"""A guest like Debian's cloud image: systemd, netplan and the real cloud-init, and no guest agent."""

import os
import platform
from pathlib import Path

from sandbox import debian, images
from sandbox.debian import SandboxError, run

SIZE_MIB = 2048
_PACKAGES = """linux-image-cloud-amd64 systemd-sysv systemd-resolved udev dbus libpam-systemd netplan.io iproute2
    cloud-init openssh-server sudo netcat-openbsd"""
_CLOUD_CONFIG = """\
datasource_list: [NoCloud]
manage_etc_hosts: true
ssh_genkeytypes: [ecdsa, ed25519]  # RSA takes long in emulation
locale: false
system_info: {network: {renderers: [netplan]}}
"""


def full_guest() -> Path:
    """A qcow2 image, which needs 512 MiB of memory. Raises SandboxError if it cannot be built here."""
    return images.cached("full", [Path(__file__)], _build)


def _build(folder: Path) -> Path:
    debian.require(["mmdebstrap", *images.PACKAGES])
    if os.getuid():
        raise SandboxError("Only root can build the full guest.")
    root, release = folder / "root", platform.freedesktop_os_release()["VERSION_CODENAME"]
    folder.chmod(0o755)  # apt downloads as a user of its own
    run("mmdebstrap", "--variant=minbase", f"--include={','.join(_PACKAGES.split())}", release, root)
    (root / "etc/cloud/cloud.cfg.d/90_sandbox.cfg").write_text(_CLOUD_CONFIG)
    (root / "etc/fstab").write_text("/dev/vda2 / ext4 defaults 0 0\n")
    (root / "etc/hostname").write_text("localhost\n")
    for key in root.glob("etc/ssh/ssh_host_*"):
        key.unlink()
    kernel, initramfs = next(root.glob("boot/vmlinuz-*")), next(root.glob("boot/initrd.img-*"))
    disk = images.new_disk(folder, SIZE_MIB, kernel, initramfs, "root=/dev/vda2 rw")
    images.make_root(disk, root)
    return disk
