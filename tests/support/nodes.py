"""Unprivileged libvirt daemons that stand for hosts, with QEMU in software emulation."""

import os
import pwd
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

SYSTEM_PATH = "/usr/sbin:/usr/bin:/bin"
TEMPLATE = """<domain type="qemu"><os><type machine="pc">hvm</type></os><features><acpi/></features>
<devices><controller type="usb" model="none"/><memballoon model="none"/></devices></domain>"""
# libvirt waits for each QEMU to be reaped, which a container's first process may be slow to do.
# The alarm ends a daemon that a test run which crashed has left behind.
_REAPER = """
import ctypes, os, signal, subprocess, sys
ctypes.CDLL(None).prctl(36, 1)
uid, gid = map(int, sys.argv[1:3])
as_user = {"user": uid, "group": gid, "extra_groups": []} if os.getuid() != uid else {}
daemon = subprocess.Popen(["libvirtd"], stdout=sys.stderr, **as_user)
signal.signal(signal.SIGALRM, lambda *_: daemon.kill())
signal.alarm(1200)
print(daemon.pid, flush=True)
try:
    while True:
        os.wait()
except ChildProcessError:
    pass
"""


def until(condition, seconds=40, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(pause)
    return result


def build_guest(path, **symbols):
    source, code = Path(__file__).with_name("guest.s"), path.with_suffix(".o")
    definitions = [word for name, value in symbols.items() for word in ("--defsym", f"{name}={value}")]
    subprocess.run(["as", "--32", *definitions, "-o", code, source], check=True)
    subprocess.run(["objcopy", "-O", "binary", "-j", ".text", code, path], check=True)
    os.truncate(path, 2**20)
    return path


class LibvirtNode:
    def __init__(self, name, parent):
        self.name, self.home = name, parent / name
        self.pool = self.home / "pool"
        self.uri = f"qemu+unix:///session?socket={self.home}/run/libvirt/libvirt-sock"
        self.user = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
        self.pid, self.reapers = None, []
        for folder in ("run", "config/libvirt", "cache", "data"):
            (self.home / folder).mkdir(parents=True, mode=0o700)
        (self.home / "config/libvirt/libvirtd.conf").write_text(f'host_uuid = "{uuid.uuid4()}"\n')
        (self.home / "config/libvirt/qemu.conf").write_text(
            'stdio_handler = "file"\nsecurity_driver = "none"\nmax_core = 0\n'
        )
        for path in (self.home, *self.home.rglob("*")):
            os.chown(path, self.user.pw_uid, self.user.pw_gid)

    def start(self):
        import libvirt

        libvirt.registerErrorHandler(lambda *_: None, None)
        folders = {"RUNTIME_DIR": "run", "CONFIG_HOME": "config", "CACHE_HOME": "cache", "DATA_HOME": "data"}
        environment = {f"XDG_{key}": str(self.home / folder) for key, folder in folders.items()}
        environment |= {"PATH": SYSTEM_PATH, "HOME": str(self.home)}
        command = [sys.executable, "-c", _REAPER, str(self.user.pw_uid), str(self.user.pw_gid)]
        with (self.home / "libvirtd.log").open("a") as log:
            self.reapers.append(subprocess.Popen(command, env=environment, cwd="/", stdout=subprocess.PIPE, stderr=log))
        with self.reapers[-1].stdout as output:
            self.pid = int(output.readline())

        def connect():
            with suppress(libvirt.libvirtError):
                return libvirt.open(self.uri)

        self.connection = until(connect)
        self.connection.getCapabilities()  # slow the first time

    def signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        """The guests run on."""
        self.signal(signal.SIGKILL)
        until(lambda: not Path(f"/proc/{self.pid}").exists())
        self.pid = None

    def domains(self):
        return {domain.name(): domain for domain in self.connection.listAllDomains()}

    def running(self):
        return [name for name, domain in self.domains().items() if domain.isActive()]

    def files(self, pattern="*"):
        return sorted(self.pool.glob(pattern))

    def clear(self):
        if self.pid is None:
            self.start()
        self.signal(signal.SIGCONT)
        import libvirt

        for domain in self.domains().values():
            with suppress(libvirt.libvirtError):
                domain.destroy()
            with suppress(libvirt.libvirtError):
                domain.undefine()
        for path in [*self.files(), *self.home.glob("run/libvirt/qemu/run/*.pid")]:
            path.unlink(missing_ok=True)

    def stop(self):
        self.clear()
        self.kill()
        for reaper in self.reapers:
            reaper.wait(30)


def counts(node, name):
    """What the guest has printed, as (register, disk) pairs."""
    with suppress(FileNotFoundError):
        return [
            tuple(int(word, 16) for word in line.split())
            for line in (node.pool / f"{name}.log").read_text().split("\n")[:-1]
        ]
    return []


def assert_unbroken(printed):
    assert printed == [(count, count) for count in range(1, len(printed) + 1)]
