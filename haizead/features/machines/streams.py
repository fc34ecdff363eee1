"""A VM's SSH port and its console, as WebSockets. Callers name a lease and a machine, and never an address."""

import logging
from functools import partial
from itertools import count
from socket import socket
from typing import Any

from twisted.internet.protocol import Factory
from wsproto import ConnectionType
from wsproto.events import AcceptConnection
from wsproto.frame_protocol import CloseReason
from wsproto.handshake import H11Handshake
from wsproto.utilities import ProtocolError

from haizea.common.faults import Fault, FaultCode
from haizead.contract.calls import OneMachine
from haizead.contract.fields import read
from haizead.drivers.naming import VmId
from haizead.drivers.protocol import Port, SiteDriver
from haizead.features.machines.methods import MachineApi
from haizead.features.machines.relay import Relay
from haizead.features.machines.screen import ScreenRelay
from haizead.formats.errors import InputError, in_one_line
from haizead.model.states import FINAL
from haizead.runtime.caller import Caller
from haizead.runtime.clock import after
from haizead.runtime.commands import Commands
from haizead.runtime.limits import Limiter
from haizead.runtime.refusals import refusing
from haizead.web.messages import HttpRequest, HttpResponse, Route, subprotocols_in

PROTOCOL = "haizea"  # a browser that sends its token as a subprotocol must hear one named in the answer
CHECKED_EVERY_S = 1
CHECKS_BETWEEN_PINGS = 30
CHECKS_TO_SAY_GOODBYE = 10  # for a client that is slow to take the last bytes

log = logging.getLogger(__name__)


class Streams:
    def __init__(
        self, reactor: Any, engine: Commands, driver: SiteDriver, limiter: Limiter, machines: MachineApi
    ) -> None:
        self._reactor = reactor
        self._engine = engine
        self._driver = driver
        self._limiter = limiter
        self._machines = machines
        self.routes = {
            b"/streams/ssh": Route(b"GET", partial(self._serve, "ssh", Relay)),
            b"/streams/console": Route(b"GET", partial(self._serve, "console", Relay)),
            b"/streams/screen": Route(b"GET", partial(self._serve, "console", ScreenRelay)),
        }

    async def _serve(self, port: Port, kind: type[Relay], request: HttpRequest) -> HttpResponse:
        caller, handshake = request.identify(), H11Handshake(ConnectionType.SERVER)
        self._limiter.count_call(caller)
        try:
            fields = read(OneMachine, dict(request.query))
            handshake.initiate_upgrade_connection(list(request.headers), "/")
        except InputError as error:
            raise Fault(FaultCode.INVALID, in_one_line(error)) from None
        except (ProtocolError, UnicodeError) as error:
            raise Fault(FaultCode.INVALID, f"this address is for a WebSocket: {error}") from None
        with self._limiter.holding(caller, "streams"):
            lease, vm = await self._machines.find(fields, caller, must_be_active=True)
            await self._machines.note_login(lease.id, caller)
            with refusing(lease, vm):
                connection = await self._driver.connect(vm, port)
            with connection:
                if caller.connection and caller.connection.is_closed:
                    return HttpResponse(b"")
                relay, client = self._switch_protocols(kind, request, handshake, connection, caller)
            log.info("Lease %d: %s to %s by %r", lease.id, port, lease.request.hostname(vm.id.number), caller.name)
            await self._supervise(relay, client, caller, vm.id)
        return HttpResponse(b"")

    def _switch_protocols(
        self, kind: type[Relay], request: HttpRequest, handshake: H11Handshake, connection: socket, caller: Caller
    ) -> tuple[Relay, Any]:
        offered = subprotocols_in(request.header("Sec-WebSocket-Protocol"))
        acceptance = handshake.send(AcceptConnection(PROTOCOL if PROTOCOL in offered else None))
        assert handshake.connection
        relay = kind(handshake.connection, partial(self._engine.in_slices, caller))
        connection.setblocking(False)
        self._reactor.adoptStreamConnection(connection.fileno(), connection.family, Factory.forProtocol(lambda: relay))
        client = request.take_over(relay.receive)
        client.write(acceptance)
        relay.begin(client)
        return relay, client

    async def _supervise(self, relay: Relay, client: Any, caller: Caller, vm: VmId) -> None:
        """Returns when the client's connection has closed."""
        assert caller.connection
        checks_since_end = 0
        for checks in count(1):
            caller.connection.on_close = (pause := after(self._reactor, CHECKED_EVERY_S)).cancel
            await pause.addErrback(lambda _: None)
            if caller.connection.is_closed:
                relay.end("")
                return
            if reason := self._why_over(caller, vm):
                relay.end(reason, CloseReason.POLICY_VIOLATION)
            elif not checks % CHECKS_BETWEEN_PINGS:
                relay.ping()
            if relay.has_ended:
                checks_since_end += 1
            if checks_since_end > CHECKS_TO_SAY_GOODBYE:
                client.abortConnection()

    def _why_over(self, caller: Caller, vm: VmId) -> str:
        if not (lease := self._engine.manager.leases.get(vm.lease)) or lease.state in FINAL:
            return f"lease {vm.lease} is over"
        try:
            caller.reauthenticated().require_entry(lease, vm.number)
        except Fault as fault:
            return fault.message
        return ""
