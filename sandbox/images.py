"""Bootable disk images, made without root or a mount, and their cache."""

import fcntl
import hashlib
import os
import struct
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from sandbox import debian
from sandbox.debian import run

PACKAGES = ("e2fsprogs", "qemu-utils")
MIB, SECTOR = 2**20, 512
BOOT_START, ROOT_START = MIB, 64 * MIB
# What saves time in emulation. Panics are printed all the same.
KERNEL_OPTIONS = "console=ttyS0 quiet mitigations=off nokaslr no_timer_check cryptomgr.notests init_on_alloc=0 audit=0"


def cached(name: str, sources: Iterable[Path], build: Callable[[Path], Path]) -> Path:
    """`build` is given an empty folder, and returns a raw disk in it. The result is a qcow2 image."""
    content = b"\0".join(path.read_bytes() for path in (*sorted(sources), Path(__file__), Path(debian.__file__)))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "haizea"
    image = cache / f"{name}-{hashlib.sha256(content).hexdigest()[:12]}.qcow2"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            with tempfile.TemporaryDirectory(prefix=f"haizea-{name}-") as folder:
                disk = build(Path(folder))
                run("qemu-img", "convert", "-f", "raw", "-O", "qcow2", disk, cache / f"{name}.part")
            (cache / f"{name}.part").rename(image)
            # Another clone may be using the one before.
            for old in sorted(cache.glob(f"{name}-*.qcow2"), key=os.path.getmtime)[:-3]:
                old.unlink()
    return image


def new_disk(folder: Path, size_mib: int, kernel: Path, initramfs: Path, options: str = "") -> Path:
    """Its first partition boots the kernel. The second, from ROOT_START on, is left for `make_root`."""
    disk, tools, size = folder / "disk.raw", folder / "boot-tools", size_mib * MIB
    debian.unpack(["mtools", "syslinux", "syslinux-common"], tools)
    with disk.open("wb") as file:
        file.write((tools / "usr/lib/syslinux/mbr/mbr.bin").read_bytes().ljust(446, b"\0"))
        for active, kind, start, end in ((0x80, 0x0E, BOOT_START, ROOT_START), (0, 0x83, ROOT_START, size)):
            file.write(struct.pack("<B3xB3xII", active, kind, start // SECTOR, (end - start) // SECTOR))
        file.write(bytes(32) + b"\x55\xaa")
        file.truncate(size)
    menu = folder / "syslinux.cfg"
    menu.write_text(f"DEFAULT linux\nLABEL linux\nLINUX linux\nINITRD initrd\nAPPEND {KERNEL_OPTIONS} {options}\n")
    path, boot = f"{tools}/usr/bin:{debian.SYSTEM_PATH}", f"{disk}@@{BOOT_START}"
    sectors = str((ROOT_START - BOOT_START) // SECTOR)
    run("mformat", "-i", boot, "-T", sectors, "-h", "64", "-s", "32", "-c", "64", "::", PATH=path)
    for name, source in {"linux": kernel, "initrd": initramfs, menu.name: menu}.items():
        run("mcopy", "-i", boot, source, f"::{name}", PATH=path)
    run("syslinux", "--install", "--offset", str(BOOT_START), disk, PATH=path)
    return disk


def make_root(disk: Path, root: Path) -> None:
    size = f"{(disk.stat().st_size - ROOT_START) // MIB}M"
    run("mkfs.ext4", "-qF", "-b", "4096", "-E", f"offset={ROOT_START},nodiscard", "-d", root, disk, size)
