"""Puts the daemon together on a reactor."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from twisted.internet.defer import Deferred, maybeDeferred
from twisted.internet.threads import deferToThreadPool
from twisted.python.threadpool import ThreadPool

from haizea.common.faults import Fault, FaultCode
from haizead.config.configuration import Config
from haizead.features.calendar.feed import feed_routes
from haizead.features.calendar.methods import CalendarApi
from haizead.features.disks.found import FoundDisks
from haizead.features.disks.ledger import EngineDiskLedger
from haizead.features.disks.methods import DiskApi
from haizead.features.events.hook import Hook
from haizead.features.events.methods import EventApi
from haizead.features.events.retention import RetentionSweeper
from haizead.features.hosts.maintenance import MaintenanceApi
from haizead.features.hosts.methods import HostApi
from haizead.features.hosts.probation import HostProbation
from haizead.features.hosts.site_driver import find_hosts, recheck_seconds, site_driver
from haizead.features.images.library import ImageLibrary
from haizead.features.images.methods import ImageApi
from haizead.features.images.request_images import RequestImages
from haizead.features.images.uploads import Uploads
from haizead.features.leases.creation import CreateApi
from haizead.features.leases.heartbeats import HeartbeatMonitor
from haizead.features.leases.reading import LeaseApi
from haizead.features.leases.updates import UpdateApi
from haizead.features.leases.views import LiveViews
from haizead.features.machines.methods import MachineApi
from haizead.features.machines.streams import Streams
from haizead.features.mail.mailer import Mailer
from haizead.features.mail.smtp import MailServer, mail_server_of
from haizead.features.monitoring.routes import Monitoring
from haizead.features.original.methods import OriginalApi
from haizead.features.portal.routes import Portal
from haizead.features.seats.leavers import Leavers
from haizead.features.seats.methods import SeatApi
from haizead.features.site.methods import SiteApi
from haizead.features.usage.methods import UsageApi
from haizead.features.users.access import ANYONE, AccessControl
from haizead.features.users.credentials import CredentialApi
from haizead.features.users.departures import projects_in
from haizead.features.users.directory import UserDirectory
from haizead.features.users.former import FormerApi
from haizead.features.users.handovers import Handovers, set_aside_at_start
from haizead.features.users.methods import UserApi
from haizead.features.users.trusted_proxy import TrustedProxy, proxy_of
from haizead.formats.errors import InputError, in_one_line
from haizead.runtime.background_planning import BackgroundPlanner
from haizead.runtime.dispatch import Dispatcher
from haizead.runtime.engine import Engine
from haizead.runtime.method import methods_of
from haizead.runtime.supervisor import EngineSupervisor
from haizead.service.reloading import manager_on
from haizead.store.database import Database
from haizead.web import listeners
from haizead.web.json_api import JsonApi
from haizead.web.rpc import rpc_routes
from haizead.web.server import Server

if TYPE_CHECKING:
    from haizead.web.tls import Certificate

T = TypeVar("T")

log = logging.getLogger(__name__)


class Secrets(NamedTuple):
    """What needs a file beside the configuration. All are read before anything changes."""

    certificate: "Certificate | None"
    proxy: TrustedProxy | None
    mail_server: MailServer | None

    @classmethod
    def of(cls, config: Config) -> "Secrets":
        return cls(_certificate_of(config), proxy_of(config), mail_server_of(config))


class Daemon:
    """Serves from the moment that it is made. If it cannot, it raises with nothing left open."""

    def __init__(self, reactor: Any, config: Config, state: Path) -> None:
        self._reactor = reactor
        self._state = state
        self._writer = ThreadPool(minthreads=1, maxthreads=1, name="store")
        listeners.require_safe(config)
        self._certificate = (secrets := Secrets.of(config)).certificate
        self.socket_path = config.daemon.socket
        # The port comes first, so that a daemon that cannot listen leaves the state alone.
        with listeners.listen(config.daemon.listen) as listener, ExitStack() as unless_it_fails:
            hosts = find_hosts(config, state)
            self._database = Database(state, hosts.config.site())
            unless_it_fails.callback(self._database.close)
            self._config = config = _with_promised_overbooking(hosts.config, self._database)
            self._database.set_meta("config", config.for_simulations())
            hosts.save_sizes(state)
            set_aside_at_start(self._database, projects_in(self._database.site.projects, config.users))
            self._database.note_parents(self._database.site.projects)
            images = ImageLibrary(self._database, state, config.catalogue(), config.images_without_ssh())
            driver = site_driver(reactor, config, self._database.site_id(), images)
            self.engine = Engine(
                reactor, self._database, config.settings(in_daemon=True), driver, self._in_writer, self._in_background
            )
            self._users = UserDirectory(self._database, self._in_writer)
            self._access, self._mailer = (
                AccessControl(self._users, reactor.seconds),
                Mailer(reactor, self.engine, self._users),
            )
            self._hook, self._sweeper = Hook(reactor, self.engine), RetentionSweeper(self.engine)
            self._planner, self._heartbeats = BackgroundPlanner(self.engine), HeartbeatMonitor(self.engine)
            unless_it_fails.callback(self._heartbeats.stop)
            self._handovers = Handovers(self.engine, self._planner, images, self._users)
            self.disk_ledger = ledger = EngineDiskLedger(self.engine)
            dispatcher = dispatcher_for(self.engine, images, self._access, self._planner, self._heartbeats, ledger)
            self.methods = dispatcher.methods
            portal = Portal(self.engine, self._access)
            self.routes = rpc_routes(self.engine, dispatcher, portal.page) | portal.routes
            self.routes |= Monitoring(self.engine, dispatcher, self._hook).routes
            self.routes |= feed_routes(self.engine, self._access)
            machines = MachineApi(self.engine, LiveViews(self.engine, self._users))
            self.routes |= Streams(reactor, self.engine, self._access, machines).routes
            self.routes |= Uploads(self.engine, self._access, images).routes | JsonApi(self.engine, dispatcher).routes
            self._server = Server(reactor, self._access, self.routes)
            front = self._certificate.wrap(self._server) if self._certificate else self._server
            self._ports = []
            if self.socket_path:
                with listeners.listen_locally(self.socket_path) as local:
                    self._ports.append(reactor.adoptStreamPort(local.fileno(), local.family, self._server))
            self._ports.append(reactor.adoptStreamPort(listener.fileno(), listener.family, front))
            host, port = listener.getsockname()[:2]
            unless_it_fails.pop_all()
        self.url = f"http{'s' * bool(self._certificate)}://{f'[{host}]' if ':' in host else host}:{port}"
        self._writer.start()
        self._apply(config, secrets)
        Deferred.fromCoroutine(self._store_revocations())
        self._probation = HostProbation(self.engine, recheck_seconds(config))
        driver.start(EngineSupervisor(self.engine, self._users), ledger)
        driver.use_hosts(hosts.drivers, hosts.silent)
        Leavers(self.engine, self._users).catch_up()
        self.engine.notify_manager()

    async def reload(self, load: Callable[[], Config]) -> str:
        """Returns why the old configuration is kept, if it is."""
        try:
            await self._reload(load)
        except (InputError, OSError, Fault) as error:
            trouble = in_one_line(error)
            log.error("The configuration stays as it was: %s", trouble)
            return trouble
        log.info("The configuration is reloaded")
        return ""

    async def stop(self) -> None:
        """Finishes the commits under way. Leases, and their VMs, are left as they are."""
        for port in self._ports:
            await maybeDeferred(port.stopListening)
        self._sweeper.configure(None)
        self._probation.stop()
        self._heartbeats.stop()
        await self._mailer.stop()
        await self._hook.stop()
        self.engine.driver.stop()
        await self.engine.stop()
        await self._store_revocations()
        self._server.close_connections()
        self._writer.stop()
        self._database.close()

    async def _reload(self, load: Callable[[], Config]) -> None:
        engine, old = self.engine, self._config
        config, waiting = (await self._in_background(load)).with_fixed_keys_of(old)
        listeners.require_safe(config)
        if old.users and not config.users:
            raise InputError("users: with none, everyone would be an admin; restart the daemon if you mean that")
        secrets = Secrets.of(config)
        hosts = await self._in_background(lambda: find_hosts(config, self._state))
        config = hosts.config
        await self._require_writable_or_revoke(config)
        site = config.site(engine.manager.site.names)
        await self._handovers.set_aside(projects_in(site.projects, config.users))
        async with self._planner.reserved(changes=True), self._users.changing(ANYONE):
            await self._planner.apply(partial(manager_on, site, self._database), ANYONE)
            engine.driver.use_hosts(hosts.drivers, hosts.silent)
            if self._certificate and secrets.certificate:
                self._certificate.context = secrets.certificate.context
            self._config = config
            self._apply(config, secrets)
            engine.record_event("reload")
        await self._store_revocations()
        with suppress(OSError):  # the engine tells of a failing disk
            await self._in_writer(lambda: self._database.set_meta("config", config.for_simulations()))
            await self._in_writer(partial(self._database.note_parents, site.projects))
            hosts.save_sizes(self._state)
        if waiting:
            log.warning("Changes to these take a restart: %s", ", ".join(waiting))

    async def _require_writable_or_revoke(self, config: Config) -> None:
        """A failing disk keeps out a new configuration, but keeps in no user whom that has dropped."""
        try:
            await self.engine.require_writable()
        except Fault as fault:
            staying = {name: user for name, user in self._users.configured.items() if name in config.users}
            if not staying or staying == self._users.configured:
                raise
            async with self._users.changing(ANYONE):
                self._users.configure(staying, self.engine.manager.site.projects)
            await self._store_revocations()
            trouble = f"{fault.message}. The users who are no longer listed are removed all the same"
            raise Fault(FaultCode.CANNOT_STORE, trouble) from None

    async def _store_revocations(self) -> None:
        with suppress(Fault):  # the engine tells of a failing disk
            await self._users.store_revocations()

    def _apply(self, config: Config, secrets: Secrets) -> None:
        self._users.configure(config.users, self.engine.manager.site.projects)
        self._access.configure(config.limits_in_force(), secrets.proxy, has_real_hosts=not config.is_simulated)
        self._mailer.configure(secrets.mail_server)
        self._hook.configure(config.daemon.hook, config.daemon.hook_timeout)
        self._sweeper.configure(config.daemon.retention)
        self.engine.event_recorder.notice = config.daemon.warning

    def _in_writer(self, work: Callable[[], T]) -> Deferred[T]:
        return deferToThreadPool(self._reactor, self._writer, work)

    def _in_background(self, work: Callable[[], T]) -> Deferred[T]:
        return deferToThreadPool(self._reactor, self._reactor.getThreadPool(), work)


def _certificate_of(config: Config) -> "Certificate | None":
    if not config.daemon.tls:
        return None
    from haizead.web.tls import Certificate

    return Certificate(*config.daemon.tls)


def _with_promised_overbooking(config: Config, database: Database) -> Config:
    """What a lease with bandwidth was promised depends on the factor."""
    factor, before = config.scheduling.io_overbooking, database.get_meta("io_overbooking", int | float)
    if before in (None, factor) or not database.has_live_bandwidth():
        if before != factor:
            database.set_meta("io_overbooking", factor)
        return config
    log.warning("scheduling.io_overbooking stays %s until a start with no unfinished lease that has bandwidth", before)
    config = config.with_keys("scheduling", io_overbooking=before)
    database.use_site(config.site())
    return config


def dispatcher_for(
    engine: Engine,
    library: ImageLibrary,
    access: AccessControl,
    planner: BackgroundPlanner,
    heartbeats: HeartbeatMonitor,
    ledger: EngineDiskLedger,
) -> Dispatcher:
    views, images = LiveViews(engine, access.users), RequestImages(engine, library)
    handovers = Handovers(engine, planner, library, access.users)
    apis = (
        CreateApi(engine, views, images, access, planner, heartbeats),
        LeaseApi(engine, views, access.users),
        UpdateApi(engine, views, access, planner, heartbeats),
        MachineApi(engine, views),
        SeatApi(engine, views, images, access),
        EventApi(engine, access),
        SiteApi(engine, images, access),
        UsageApi(engine, access.users),
        DiskApi(engine, views, FoundDisks(engine, ledger, library), access.users),
        ImageApi(engine, library, access),
        HostApi(engine, planner),
        MaintenanceApi(engine, planner),
        UserApi(engine, access.users, handovers),
        FormerApi(engine, access.users, handovers),
        CredentialApi(engine, access.users),
    )
    methods = {name: method for api in apis for name, method in methods_of(api).items()}
    methods |= methods_of(CalendarApi(engine, methods["lease.queue"].run))
    methods |= methods_of(OriginalApi(dict(methods), engine))
    return Dispatcher(methods, access, engine.take_turn)
