"""Runs a command under a unit file's system-call filter, as systemd would: under_the_unit.py UNIT COMMAND..."""

import ctypes
import errno
import os
import re
import subprocess
import sys
from pathlib import Path

ALLOW, FAIL_WITH = 0x7FFF0000, 0x00050000


def expand(name):
    if not name.startswith("@"):
        return {name}
    listing = subprocess.run(["systemd-analyze", "syscall-filter", name], capture_output=True, text=True, check=True)
    return set().union(*map(expand, re.findall(r"^ +([@\w-]+)$", listing.stdout, re.MULTILINE)))


def allowed_by(unit):
    allowed = set()
    for is_denied, names in re.findall(r"^SystemCallFilter=(~?)(.*)$", unit, re.MULTILINE):
        named = set().union(*map(expand, names.split()))
        allowed = allowed - named if is_denied else allowed | named
    return allowed


if __name__ == "__main__":
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(FAIL_WITH | errno.EPERM))
    for call in allowed_by(Path(sys.argv[1]).read_text()):
        if (number := seccomp.seccomp_syscall_resolve_name(call.encode())) >= 0:
            seccomp.seccomp_rule_add(rules, ALLOW, number, 0)
    assert seccomp.seccomp_load(rules) == 0
    os.execv(sys.argv[2], sys.argv[2:])
