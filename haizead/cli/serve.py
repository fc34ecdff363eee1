"""`haizead serve`."""

import faulthandler
import json
import logging
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from twisted.internet.defer import Deferred
from twisted.logger import STDLibLogObserver, globalLogBeginner

from haizea._client import DEFAULT_SERVER
from haizead.cli.places import default_config, default_state
from haizead.formats.config import load_config
from haizead.model import hostset
from haizead.service.daemon import Daemon

log = logging.getLogger(__name__)


def run(args: Namespace) -> int:
    from twisted.internet import reactor as installed_reactor

    reactor: Any = installed_reactor
    path = args.config or default_config()
    config = load_config(path, [*args.set, *([f"daemon.listen={json.dumps(args.listen)}"] if args.listen else [])])
    configured_state = config.values["daemon"].get("state")
    state = args.state or (Path(configured_state).expanduser() if configured_state else default_state())
    _start_logging()
    faulthandler.enable()  # a crash in libvirt's library would otherwise leave no trace
    for warning in config.warnings:
        log.warning("%s", warning)
    daemon = Daemon(reactor, config, state)
    reactor.addSystemEventTrigger("before", "shutdown", lambda: Deferred.fromCoroutine(daemon.stop()))
    # Announced once the signal handlers are in place, so that whoever waits for it may stop us at once.
    reactor.callWhenRunning(_announce, daemon, path, state, config.values["enactment"]["driver"])
    reactor.run()
    log.info("Stopped")
    return 0


def _announce(daemon: Daemon, config: Path | None, state: Path, driver: str) -> None:
    manager = daemon.engine.manager
    option = "" if daemon.url == DEFAULT_SERVER else f" --server {daemon.url}"
    print(
        f"haizead is listening on {daemon.url}",
        f"  configuration: {config or 'built in'}",
        f"  state:         {state} ({len(manager.leases)} unfinished leases)",
        f"  hosts:         {hostset.size(manager.site.hosts)}, {driver}",
        f"  try:           haizea{option} hosts",
        sep="\n",
        flush=True,
    )


def _start_logging() -> None:
    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    logging.basicConfig(level=logging.INFO, format=f"{stamp}%(levelname)s %(message)s")
    logging.getLogger("twisted").setLevel(logging.WARNING)
    observer: Any = STDLibLogObserver()
    globalLogBeginner.beginLoggingTo([observer], redirectStandardIO=False)
