"""Guests of one boot sector, for the tests on libvirt nodes."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from sandbox.nodes import until as until

TEMPLATE = """<domain type="qemu"><os><type machine="pc">hvm</type></os><features><acpi/></features>
<devices><controller type="usb" model="none"/><memballoon model="none"/></devices></domain>"""


def build_guest(path, **symbols):
    source, code = Path(__file__).with_name("guest.s"), path.with_suffix(".o")
    definitions = [word for name, value in symbols.items() for word in ("--defsym", f"{name}={value}")]
    subprocess.run(["as", "--32", *definitions, "-o", code, source], check=True)
    subprocess.run(["objcopy", "-O", "binary", "-j", ".text", code, path], check=True)
    os.truncate(path, 2**20)
    return path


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
