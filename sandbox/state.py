"""The folder in which `make vms` keeps leases, disks and images from one time to the next."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sandbox.debian import SandboxError
from sandbox.nodes import node_user

DEFAULT = Path(__file__).parents[1] / ".vms"
DAEMON, HOSTS, LOCK = "daemon", "hosts", "sandbox.lock"
# Root's hosts run as another user, who cannot enter a folder such as /root. HOSTS is then a link into this one.
WITHIN_REACH = Path("/var/lib/haizea-vms")


@contextmanager
def using(state: Path) -> Iterator[Path]:
    """Yields the hosts' folder."""
    if not (state / LOCK).exists() and (taken := [name for name in (DAEMON, HOSTS) if os.path.lexists(state / name)]):
        raise SandboxError(f"{state / taken[0]} is not the sandbox's. Give --state another folder.")
    state.mkdir(parents=True, exist_ok=True)
    with _locked(state):
        if not os.path.lexists(hosts := state / HOSTS):
            _make_hosts_folder(hosts)
        if not _nodes_can_enter(hosts.resolve()):
            raise SandboxError(f"The hosts run as {node_user().pw_name}, who cannot enter {hosts.resolve()}.")
        yield hosts.resolve()


def remove(state: Path) -> bool:
    """Only what the sandbox has put there. False if there was nothing."""
    if not (state / LOCK).exists():
        return False
    with _locked(state):
        if (hosts := state / HOSTS).is_symlink():
            if hosts.readlink().parent == WITHIN_REACH and hosts.exists():
                shutil.rmtree(hosts.readlink())
                with suppress(OSError):
                    WITHIN_REACH.rmdir()
            hosts.unlink()
        for folder in (hosts, state / DAEMON):
            if folder.exists():
                shutil.rmtree(folder)
        (state / LOCK).unlink()
    with suppress(OSError):  # it has other files
        state.rmdir()
    return True


@contextmanager
def _locked(state: Path) -> Iterator[None]:
    with (state / LOCK).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SandboxError(f"The VMs of {state} are running. Stop them first, with Ctrl-C.") from None
        yield


def _make_hosts_folder(hosts: Path) -> None:
    if _nodes_can_enter(hosts.parent.resolve()):
        hosts.mkdir()
    else:
        WITHIN_REACH.mkdir(exist_ok=True)
        WITHIN_REACH.chmod(0o711)
        hosts.symlink_to(tempfile.mkdtemp(dir=WITHIN_REACH))
    hosts.chmod(0o711)


def _nodes_can_enter(folder: Path) -> bool:
    if (user := node_user()).pw_uid == os.getuid():
        return folder.is_dir()
    return not subprocess.run(["test", "-x", folder], user=user.pw_uid, group=user.pw_gid, extra_groups=[]).returncode
