"""`make vms`, from where pip has done its part."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from sandbox import debian
from sandbox import state as kept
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


def sandbox(*arguments):
    return subprocess.run([sys.executable, "-m", "sandbox", *arguments], cwd=ROOT, capture_output=True, text=True)


class Running:
    """The command, and a second terminal beside it."""

    def __init__(self, state):
        command = [sys.executable, "-m", "sandbox", "--listen", "127.0.0.1:0", "--state", state]
        self.process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, start_new_session=True)
        self.printed = ""
        while "Ctrl-C" not in self.printed and (line := self.process.stdout.readline()):
            self.printed += line
        exported = dict(re.findall(r"export (\w+)=(\S+)", self.printed))
        self.environment = os.environ | exported | {"XDG_CACHE_HOME": str(state.parent)}
        self.sockets = re.search(r"/tmp/hz\w+", (state / "daemon/haizea.yaml").read_text())[0]

    def type(self, command, typed=""):
        done = run(*shlex.split(command), input=typed, env=self.environment)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def stop(self, number):
        os.killpg(self.process.pid, number)  # as a terminal does
        assert self.process.wait(120) == (-number if number == signal.SIGKILL else 0)
        until(lambda: processes(self.sockets) == [])
        if number == signal.SIGKILL:
            shutil.rmtree(self.sockets)
        assert not Path(self.sockets).exists()


@pytest.fixture
def state(tmp_path):
    return tmp_path / "my vms"


@pytest.fixture
def start(state):
    if (check := sandbox("--check")).returncode or not find_spec("libvirt"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(check.stderr or "needs libvirt: see CONTRIBUTING.md")
    started = []

    def start():
        started.append(Running(state))
        return started[-1]

    yield start
    for each in started:
        each.process.terminate()
        each.process.communicate(timeout=120)
    sandbox("--remove", "--state", state)


def test_what_it_says_to_type_works_and_only_its_own_command_removes_anything(start, state):
    site = start()
    for line in site.printed.splitlines():
        if line.startswith("  haizea "):
            printed = site.type(line, "ssh vm2 hostname")
    assert printed.split()[-1] == "vm2"
    for arguments in (["--remove"], []):
        assert "are running" in sandbox("--state", state, *arguments).stderr
    site.stop(signal.SIGINT)
    hosts = (state / "hosts").resolve()
    assert len(list(hosts.glob("*/pool/*.qcow2"))) == 2

    (state / "notes").write_text("mine")
    remove = shlex.split(re.search(r"`python -m sandbox (.*)`", site.printed)[1])
    assert "are removed" in sandbox(*remove).stdout
    assert (hosts.exists(), [path.name for path in state.iterdir()]) == (False, ["notes"])
    assert "Nothing is kept" in sandbox(*remove).stdout


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_disks_images_and_running_leases_are_there_next_time(start):
    site = start()
    site.type("haizea request --duration 1h --disks thesis")
    site.type("haizea wait 1 --usable")
    site.type("haizea ssh 1 -- 'echo chapter one > thesis.txt'")
    site.type("haizea image save 1 course")
    site.type("haizea release 1")
    site.type("haizea request --duration 1h --image course")
    site.type("haizea wait 2 --usable")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        site.type(f"haizea ssh 2 -- 'echo {number.name} | sudo tee -a /run/in-memory'")
        site.stop(number)
        (site := start()).type("haizea wait 2 --usable")
    assert site.type("haizea ssh 2 -- cat /run/in-memory").split() == ["SIGINT", "SIGTERM", "SIGHUP"]

    site.type("haizea ssh 2 -- 'echo unnamed > work; sync'")
    site.stop(signal.SIGKILL)
    site = start()
    assert "course" in site.type("haizea images")
    site.type("haizea request --duration 1h --disks thesis")
    site.type("haizea wait 3 --usable")
    assert site.type("haizea ssh 3 -- cat thesis.txt") == "chapter one\n"
    site.type("haizea wait 2 --usable")
    assert site.type("haizea ssh 2 -- cat work") == "unnamed\n"


def test_help_starts_nothing_and_a_folder_of_the_users_is_left_alone(state):
    shown = sandbox("--help", "--state", state)
    assert (shown.returncode, state.exists()) == (0, False)
    assert {"--listen", "--state", "--remove"} <= set(shown.stdout.split())
    (state / "hosts").mkdir(parents=True)
    assert not kept.remove(state)
    with pytest.raises(debian.SandboxError, match="is not the sandbox's"), kept.using(state):
        pass
    assert [path.name for path in state.iterdir()] == ["hosts"]


def test_missing_packages_are_named():
    if not Path("/etc/debian_version").exists():
        pytest.skip("needs Debian")
    with pytest.raises(debian.SandboxError, match=r"apt install --no-install-recommends haizea-absent$"):
        debian.require(["dpkg", "haizea-absent"])
