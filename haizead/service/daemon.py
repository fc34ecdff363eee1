"""Puts the daemon together on a reactor."""

import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

from twisted.internet.defer import Deferred, maybeDeferred
from twisted.internet.threads import deferToThreadPool
from twisted.python.threadpool import ThreadPool

from haizead.formats.config import Config
from haizead.formats.errors import InputError
from haizead.service.dispatch import Dispatcher
from haizead.service.engine import Engine
from haizead.service.hosts import Hosts
from haizead.service.http import Site, is_loopback
from haizead.service.images import Images
from haizead.service.lease_api import LeaseApi
from haizead.service.site_api import SiteApi
from haizead.store.database import Database


class Daemon:
    """Serves from the moment that it is made. If it cannot, it raises with nothing left open."""

    def __init__(self, reactor: Any, config: Config, state: Path) -> None:
        self._reactor = reactor
        self._writer = ThreadPool(minthreads=1, maxthreads=1, name="store")
        # The port comes first, so that a daemon that cannot listen leaves the state alone.
        with _listen(config.values["daemon"]["listen"]) as listener:
            hosts = Hosts(config, state)
            self._database = Database(state, config.site())
            try:
                driver = hosts.driver(reactor, self._database.site_id())
                self.engine = Engine(reactor, self._database, config.settings(), driver, self._in_writer_thread)
            except BaseException:
                self._database.close()
                raise
            site = Site(dispatcher_for(self.engine, Images(config.catalogue())))
            self._port = reactor.adoptStreamPort(listener.fileno(), listener.family, site)
            host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._writer.start()
        self.engine.start()

    async def stop(self) -> None:
        """Finishes the commits under way. Leases, and their VMs, are left as they are."""
        await maybeDeferred(self._port.stopListening)
        await self.engine.stop()
        self._writer.stop()
        self._database.close()

    def _in_writer_thread(self, write: Callable[[], None]) -> Deferred[None]:
        return deferToThreadPool(self._reactor, self._writer, write)


def dispatcher_for(engine: Engine, images: Images) -> Dispatcher:
    return Dispatcher(LeaseApi(engine, images).methods | SiteApi(engine, images).methods, engine.pause)


def _listen(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    host = host.strip("[]")
    if not is_loopback(host):
        raise InputError(f"cannot listen on {address}: without authentication, only a loopback address is allowed")
    try:
        listener = socket.create_server(
            (host, int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=socket.SOMAXCONN
        )
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0].lower()
        raise OSError(f"cannot listen on {address}: {cause}; choose another with --listen") from None
    listener.setblocking(False)
    return listener
