"""Passes bytes between a WebSocket and a VM. Neither side is read faster than the other takes it."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.protocol import Protocol
from wsproto.connection import Connection, ConnectionState
from wsproto.events import BytesMessage, CloseConnection, Event, Ping, TextMessage
from wsproto.frame_protocol import CloseReason


class _Valve:
    """Stops the reading of a transport while it has any reason to. It is the producer for the other transport."""

    def __init__(self, transport: Any) -> None:
        self._transport = transport
        self.reasons: set[str] = set()

    def close(self, reason: str) -> None:
        if not self.reasons:
            self._transport.pauseProducing()
        self.reasons.add(reason)

    def open(self, reason: str) -> None:
        if self.reasons == {reason}:
            self._transport.resumeProducing()
        self.reasons.discard(reason)

    def pauseProducing(self) -> None:
        self.close("full")

    def resumeProducing(self) -> None:
        self.open("full")

    def stopProducing(self) -> None:
        """The relay ends both sides itself."""


class Relay(Protocol):
    """It is the protocol of the VM's side. A message is passed on piece by piece, so none is too large."""

    transport: Any

    def __init__(self, websocket: Connection, in_slices: Callable[[Iterable[None]], Awaitable[object]]) -> None:
        self._websocket = websocket
        self._in_slices = in_slices
        self._unread: list[bytes] = []
        self._is_reading = False
        self.has_ended = False

    def begin(self, client: Any) -> None:
        self._client, self._from_client, self._from_vm = client, _Valve(client), _Valve(self.transport)
        self.transport.registerProducer(self._from_client, True)
        client.registerProducer(self._from_vm, True)

    def receive(self, data: bytes) -> None:
        """What the client has sent."""
        if not self.has_ended:
            self._unread.append(data)
            if not self._is_reading:
                Deferred.fromCoroutine(self._read())
            if self._is_reading:
                self._from_client.close("busy")

    def ping(self) -> None:
        """It keeps proxies from timing out, and finds a client that has gone."""
        self._send(Ping())

    def end(self, reason: str, code: int = CloseReason.NORMAL_CLOSURE) -> None:
        if not self.has_ended:
            self._send(CloseConnection(code, reason))
            self.has_ended = True
            self.transport.abortConnection()
            self._client.unregisterProducer()
            self._client.resumeProducing()  # TLS has to read in order to close
            self._client.loseConnection()

    def dataReceived(self, data: bytes) -> None:
        self._send(BytesMessage(data))

    def connectionLost(self, reason: Any = None) -> None:
        self.end("")

    async def _read(self) -> None:
        """In slices, since a few kilobytes can hold thousands of frames."""
        self._is_reading = True
        while self._unread and not self.has_ended:
            self._websocket.receive_data(self._unread.pop(0))
            await self._in_slices(map(self._handle, self._websocket.events()))
        self._is_reading = False
        self._from_client.open("busy")

    def _handle(self, event: Event) -> None:
        if isinstance(event, BytesMessage | TextMessage):
            self.transport.write(event.data.encode() if isinstance(event.data, str) else bytes(event.data))
        elif isinstance(event, Ping) and not self._from_vm.reasons:  # else the answers would pile up
            self._send(event.response())
        elif isinstance(event, CloseConnection):
            self.end("", event.code)

    def _send(self, event: Event) -> None:
        is_reply = isinstance(event, CloseConnection) and self._websocket.state == ConnectionState.REMOTE_CLOSING
        if is_reply or self._websocket.state == ConnectionState.OPEN:
            self._client.write(self._websocket.send(event))
