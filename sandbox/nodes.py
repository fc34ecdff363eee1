"""Unprivileged libvirt daemons that stand for hosts."""

import os
import pwd
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from sandbox import reaper
from sandbox.debian import SYSTEM_PATH as SYSTEM_PATH

T = TypeVar("T")


def until(condition: Callable[[], T | None], seconds: float = 40, pause: float = 0.05) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s in vain")
        time.sleep(pause)
    return result


def node_user() -> pwd.struct_passwd:
    return pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())


class LibvirtNode:
    """`parent` needs a short path, for the sockets under it. `prefix` is a command such as `ip netns exec NAME`."""

    def __init__(self, name: str, parent: Path, prefix: Sequence[str] = ()) -> None:
        self.name, self.home, self.prefix = name, parent / name, prefix
        self.pool = self.home / "pool"
        self.uri = f"qemu+unix:///session?socket={self.home}/run/libvirt/libvirt-sock"
        self.user = node_user()
        self.pid: int | None = None
        self.reapers: list[subprocess.Popen[bytes]] = []
        for folder in ("run", "libvirt", "cache", "data"):
            (self.home / folder).mkdir(parents=True, mode=0o700)
        (self.home / "libvirt/libvirtd.conf").write_text(f'host_uuid = "{uuid.uuid4()}"\n')
        (self.home / "libvirt/qemu.conf").write_text('stdio_handler = "file"\nsecurity_driver = "none"\nmax_core = 0\n')
        for path in (self.home, *self.home.rglob("*")):
            os.chown(path, self.user.pw_uid, self.user.pw_gid)

    def keep_in(self, folder: Path) -> None:
        """Its pool and its domains, with their saved memory. Sockets and process ids must not outlast it."""
        for each in (folder, folder / "domains"):
            each.mkdir(mode=0o700, exist_ok=True)
            os.chown(each, self.user.pw_uid, self.user.pw_gid)
        (self.home / "libvirt/qemu").symlink_to(folder / "domains")
        self.pool = folder / "pool"

    def put_to_sleep(self) -> list[str]:
        """Saves each guest that runs. Returns what went wrong."""
        return self._for_each_domain("VIR_CONNECT_LIST_DOMAINS_ACTIVE", lambda domain: domain.managedSave())

    def wake(self) -> list[str]:
        """A guest whose memory cannot be restored boots from its disk. Returns what went wrong."""
        import libvirt

        def restore(domain: Any) -> None:
            try:
                domain.create()
            except libvirt.libvirtError:
                domain.createWithFlags(libvirt.VIR_DOMAIN_START_FORCE_BOOT)

        return self._for_each_domain("VIR_CONNECT_LIST_DOMAINS_MANAGEDSAVE", restore)

    def _for_each_domain(self, kind: str, call: Callable[[Any], object]) -> list[str]:
        import libvirt

        errors = []
        for domain in self.connection.listAllDomains(getattr(libvirt, kind)):
            try:
                call(domain)
            except libvirt.libvirtError as error:
                errors.append(f"{domain.name()}: {error}")
        return errors

    def start(self) -> None:
        import libvirt

        libvirt.registerErrorHandler(lambda *_: None, None)
        folders = {"RUNTIME_DIR": "run", "CONFIG_HOME": "", "CACHE_HOME": "cache", "DATA_HOME": "data"}
        environment = {f"XDG_{key}": str(self.home / folder) for key, folder in folders.items()}
        environment |= {"PATH": SYSTEM_PATH, "HOME": str(self.home)}
        command = [*self.prefix, sys.executable, "-I", reaper.__file__, str(self.user.pw_uid), str(self.user.pw_gid)]
        with (self.home / "libvirtd.log").open("a") as log:
            pipe = subprocess.PIPE
            # In a session of its own, so that Ctrl-C leaves the order of stopping to us.
            process = subprocess.Popen(
                command, env=environment, cwd="/", stdin=pipe, stdout=pipe, stderr=log, start_new_session=True
            )
        self.reapers.append(process)
        assert process.stdout
        self.pid = int(process.stdout.readline())

        def connect() -> Any:
            with suppress(libvirt.libvirtError):
                return libvirt.open(self.uri)

        self.connection = until(connect)
        self.connection.getCapabilities()  # slow the first time

    def signal(self, number: int) -> None:
        assert self.pid
        os.kill(self.pid, number)

    def kill(self) -> None:
        """The guests run on."""
        self.signal(signal.SIGKILL)
        until(lambda: not Path(f"/proc/{self.pid}").exists())
        self.pid = None

    def domains(self) -> dict[str, Any]:
        return {domain.name(): domain for domain in self.connection.listAllDomains()}

    def running(self) -> list[str]:
        return [name for name, domain in self.domains().items() if domain.isActive()]

    def files(self, pattern: str = "*") -> list[Path]:
        return sorted(self.pool.glob(pattern))

    def clear(self) -> None:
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

    def stop(self) -> None:
        """Kills the daemon and its guests."""
        while self.reapers:
            self.reapers.pop().communicate(timeout=30)
        self.pid = None
