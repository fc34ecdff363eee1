"""`make vms`. With --check, it only says which Debian packages are missing. Other arguments go to `haizead serve`."""

import signal
import sys

from sandbox.debian import SandboxError, require
from sandbox.images import PACKAGES

_TO_RUN = ("libvirt-daemon", "libvirt-daemon-driver-qemu", "qemu-system-x86", "openssh-client", *PACKAGES)
_TO_INSTALL = ("gcc", "libc6-dev", "pkgconf", "libvirt-dev")  # pip compiles libvirt's bindings
_FOR_DEBIANS_PYTHON = ("python3-dev", "python3-venv")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _stop(*_: object) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # a second one would cut the clearing up short
    sys.exit()


def main(arguments: list[str]) -> int:
    if arguments == ["--check"]:
        require([*_TO_RUN, *_TO_INSTALL, *(_FOR_DEBIANS_PYTHON if sys.base_prefix == "/usr" else ())])
        return 0
    require(_TO_RUN)
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    from sandbox.site import serve  # which needs what pip installs

    return serve(arguments)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except SandboxError as error:
        sys.exit(str(error))
