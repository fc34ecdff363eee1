"""`haizea -c FILE` and `haizea --stop`, as the original Haizea has them."""

import os
import signal
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from os.path import expanduser
from pathlib import Path

from haizead.cli.default_paths import config_and_state
from haizead.cli.main import guarded, main
from haizead.config.files import is_ini
from haizead.config.original_ini import Launch, translate_ini
from haizead.features import feature_tables
from haizead.formats.errors import InputError
from haizead.store import access

USUAL_FILES = ("/etc/haizea.conf", "~/.haizea/haizea.conf")
PATIENCE_S = 60


def run(args: Namespace) -> int:
    usual = (path for name in USUAL_FILES if (path := Path(expanduser(name))).exists())
    args.config, args.state = args.config or next(usual, None), None
    if args.stop:
        return _stop(config_and_state(args)[1])
    if not args.config:
        raise InputError(f"name a configuration with -c, or put one in {' or '.join(USUAL_FILES)}")
    state = config_and_state(args)[1]
    launch = translate_ini(args.config).launch if is_ini(args.config) else Launch(False, None, None)
    flags = ["--config", str(args.config), *(word for setting in args.set for word in ("--set", setting))]
    if launch.is_simulation:
        return main(["simulate", *flags, *(["--out", str(launch.results)] if launch.results else [])])
    if args.fg:
        return main(["serve", *flags])
    access.prepare(state, feature_tables())
    return _start(flags, launch.log or state / "haizea.log")


def _start(flags: list[str], log_path: Path) -> int:
    with log_path.open("a+") as log:
        before, command = log.tell(), [sys.executable, "-Pm", "haizead", "serve", *flags]
        daemon = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, start_new_session=True
        )
        assert daemon.stdout
        is_up = bool(daemon.stdout.read(1))
        log.seek(before)
        sys.stderr.write(log.read())
    if not is_up:
        return daemon.wait()
    print(f"Started Haizea daemon with pid {daemon.pid}, logging to {log_path}")
    return 0


def _stop(state: Path) -> int:
    if not (pid := access.holder_of_lock(state)):
        raise OSError(f"no daemon is running on {state}")
    os.kill(pid, signal.SIGTERM)
    give_up_at = time.monotonic() + PATIENCE_S
    while access.holder_of_lock(state):
        if time.monotonic() > give_up_at:
            raise OSError(f"the daemon (process {pid}) has not stopped within {PATIENCE_S} s")
        time.sleep(0.05)
    return 0


if __name__ == "__main__":
    parser = ArgumentParser(prog="haizea", description="Run the daemon or a simulation, as the original Haizea does.")
    parser.add_argument("-c", "--conf", dest="config", metavar="FILE", type=Path)
    parser.add_argument("-f", "--fg", action="store_true", help="stay in the foreground")
    parser.add_argument("--stop", action="store_true", help="stop the daemon")
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="as for haizead")
    parser.add_argument("-D", "--debug", action="store_true", help="has no effect")
    sys.exit(guarded(lambda: run(parser.parse_args())))
