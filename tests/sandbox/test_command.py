"""`make vms`, from where pip has done its part."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from sandbox import debian
from sandbox.nodes import until
from tests.support.processes import ROOT, run

pytestmark = pytest.mark.guest


def processes(mark):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if mark.encode() in (process / "cmdline").read_bytes() + (process / "environ").read_bytes():
                found.append((process / "comm").read_text().strip())
    return found


@pytest.fixture
def start():
    check = subprocess.run([sys.executable, "-m", "sandbox", "--check"], cwd=ROOT, capture_output=True, text=True)
    if check.returncode or not find_spec("libvirt"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(check.stderr or "needs libvirt: see CONTRIBUTING.md")
    started = []

    def start():
        command = [sys.executable, "-m", "sandbox", "--listen", "127.0.0.1:0"]
        started.append(subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, start_new_session=True))
        printed = ""
        while "Ctrl-C" not in printed and (line := started[-1].stdout.readline()):
            printed += line
        return started[-1], printed

    yield start
    for process in started:
        process.terminate()
        process.communicate(timeout=60)


@pytest.mark.parametrize(
    "number",
    [signal.SIGINT, *(pytest.param(each, marks=pytest.mark.slow) for each in (signal.SIGTERM, signal.SIGHUP))],
    ids=lambda number: number.name,
)
def test_what_it_says_to_type_works_and_a_signal_removes_everything(start, number, tmp_path):
    process, printed = start()
    folder, url = re.search(r"/tmp/hz\w+", printed)[0], re.search(r"HAIZEA_SERVER=(\S+)", printed)[1]
    environment = os.environ | {"HAIZEA_SERVER": url, "XDG_CACHE_HOME": str(tmp_path)}
    commands = [line.split() for line in printed.splitlines() if line.startswith("  haizea ")]
    for command in commands if number == signal.SIGINT else commands[:1]:  # one boot is enough
        done = run(*command, input="ssh vm2 hostname", env=environment)
        assert done.returncode == 0, done.stderr
    if number == signal.SIGINT:
        assert done.stdout.split()[-1] == "vm2"
    until(lambda: "qemu-system-x86" in processes(f"{folder}/node1/pool") + processes(f"{folder}/node2/pool"))
    os.killpg(process.pid, number)  # as a terminal does
    assert process.wait(60) == 0
    assert processes(folder) == []
    assert not Path(folder).exists()


def test_missing_packages_are_named():
    if not Path("/etc/debian_version").exists():
        pytest.skip("needs Debian")
    with pytest.raises(debian.SandboxError, match=r"apt install --no-install-recommends haizea-absent$"):
        debian.require(["dpkg", "haizea-absent"])
