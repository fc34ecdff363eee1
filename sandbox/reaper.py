"""Runs a node's libvirtd as the given user and group, prints its pid, and adopts its QEMUs.

libvirt waits for each QEMU to be reaped, which a container's first process may be slow to do.
When standard input is closed they are all killed, so a program that crashes leaves none behind.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def kill_children_at_end_of_input() -> None:
    while os.read(0, 1):
        pass
    while True:  # as one dies, its own children become ours
        for status in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):
                if f"\nPPid:\t{os.getpid()}\n".encode() in status.read_bytes():
                    os.kill(int(status.parent.name), signal.SIGKILL)
        time.sleep(0.1)


def main(uid: int, gid: int) -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    groups: list[int] | None = None if os.getuid() == uid else []
    daemon = subprocess.Popen(
        ["libvirtd"], stdin=subprocess.DEVNULL, stdout=sys.stderr, user=uid, group=gid, extra_groups=groups
    )
    print(daemon.pid, flush=True)
    threading.Thread(target=kill_children_at_end_of_input, daemon=True).start()
    with suppress(ChildProcessError):
        while True:
            os.wait()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
