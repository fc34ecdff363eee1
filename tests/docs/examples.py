"""Runs the manual's examples. `python -m tests.docs.examples [PAGE...]` rewrites the output that the pages show.

A page's code blocks are taken in order, in a scratch directory that has a copy of `etc`:

    ```console              each line that starts with "$ " is run, and what it prints follows it
    ```console status=1     its last command must exit with 1; any other must exit with 0
    ```console site=FILE    a new daemon with that configuration, and no leases, is started first
    ```LANGUAGE file=NAME   is saved under that name; one under `etc` must equal the repository's file

What a command `export`s stays set. Other blocks are not run, so `sh` is for what needs root, real hosts or the network.

The daemon is the real one on a stepped clock, so the times that are shown are exact and no example really waits.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from tests.docs.markdown import PAGES, code_blocks, with_blocks_replaced
from tests.support.processes import BIN, ROOT

MONDAY_MORNING = datetime(2027, 1, 4, 9, tzinfo=UTC).timestamp()
SHOWN_URL = "http://127.0.0.1:42493"

_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)


class Terminal:
    """Where one page's examples are typed. Its daemon has a free port, which the page sees as the default one."""

    def __init__(self, folder):
        self._clone = folder / "haizea"
        self._clock_file = folder / "clock"
        self._log = folder / "daemon.log"
        self._daemon = None
        self._url = "http://127.0.0.1:0"  # until there is a daemon
        self._environment = {
            "PATH": f"{BIN}{os.pathsep}{os.defpath}",
            "PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "client"))),
            "HOME": str(folder),
            "XDG_STATE_HOME": str(folder),
            "TZ": "UTC",
            "LC_ALL": "C.UTF-8",
            "COLUMNS": "110",  # `haizea calendar` then has 96 columns, which divide a day evenly
        }
        shutil.copytree(ROOT / "etc", self._clone / "etc")
        self._clock_file.write_text(str(MONDAY_MORNING))

    def save(self, name, text):
        if name.startswith("etc/"):
            return (ROOT / name).read_text()
        (self._clone / name).write_text(text.replace(SHOWN_URL, self._url))
        return text

    def start_daemon(self, config):
        self.stop_daemon()
        shutil.rmtree(self._clone / ".state", ignore_errors=True)
        self._clock_file.write_text(str(MONDAY_MORNING))
        command = [sys.executable, "-P", ROOT / "tests/released/stepped_daemon.py", str(MONDAY_MORNING), "serve"]
        with self._log.open("w") as log:
            self._daemon = subprocess.Popen(
                [*command, "--config", config, "--state", ".state", "--listen", "127.0.0.1:0"],
                cwd=self._clone,
                env=self._environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        banner = self._daemon.stdout.readline()
        assert "listening on" in banner, self._log.read_text()
        self._url = banner.split()[-1]
        self._let_daemon_settle()

    def stop_daemon(self):
        if self._daemon:
            with self._daemon as daemon:
                daemon.kill()
            self._daemon = None

    def run(self, command, status):
        if exported := re.match(r"export (\w+)=", command):
            *shown, value = self.run(f"true; {command}; echo; printenv {exported[1]}", status).splitlines(keepends=True)
            self._environment[exported[1]] = value.strip()
            return "".join(shown)[:-1]
        pipes = (self._daemon.stdin.fileno(), self._daemon.stdout.fileno()) if self._daemon else ()
        environment = self._environment | {
            "PYTHONPATH": f"{Path(__file__).with_name('clock')}{os.pathsep}{self._environment['PYTHONPATH']}",
            "PYTHONUNBUFFERED": "1",  # output and errors come in the order that a terminal shows
            "HAIZEA_SERVER": self._url,
            "EXAMPLE_CLOCK_FILE": str(self._clock_file),
            "EXAMPLE_CLOCK_PIPES": " ".join(map(str, pipes)),
        }
        result = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=self._clone,
            env=environment,
            pass_fds=pipes,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=200,
        )
        assert result.returncode == status, f"$ {command}\n{result.stdout}exited with {result.returncode}"
        self._let_daemon_settle()
        return result.stdout.replace(self._url, SHOWN_URL)

    def _let_daemon_settle(self):
        if self._daemon:
            print(self._clock_file.read_text(), file=self._daemon.stdin, flush=True)
            assert "calm\n" in self._daemon.stdout, self._log.read_text()


def examples(text):
    return [block for block in code_blocks(text) if block.language == "console" or "file" in block.options]


def with_real_output(text, folder):
    """The page, with what each example prints now in place of what the page shows."""
    terminal = Terminal(folder)
    try:
        return with_blocks_replaced(text, [(block, _run_block(block, terminal)) for block in examples(text)])
    finally:
        terminal.stop_daemon()


def _run_block(block, terminal):
    if "file" in block.options:
        return terminal.save(block.options["file"], block.text)
    if "site" in block.options:
        terminal.start_daemon(block.options["site"])
    commands = _COMMAND.findall(block.text)
    statuses = [0] * (len(commands) - 1) + [int(block.options.get("status", 0))]
    return "".join(f"$ {each}\n{terminal.run(each, status)}" for each, status in zip(commands, statuses, strict=True))


if __name__ == "__main__":
    for page in sys.argv[1:] or PAGES:
        shown = (ROOT / page).read_text()
        with tempfile.TemporaryDirectory() as scratch:
            printed = with_real_output(shown, Path(scratch))
        if printed != shown:
            (ROOT / page).write_text(printed)
            print(f"Rewrote {page}")
