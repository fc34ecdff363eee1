"""Takes HTTP requests within limits, finds out who sent them, and keeps web pages from forging them."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from twisted.internet.defer import Deferred
from twisted.web import server
from twisted.web.http import HTTPChannel
from twisted.web.resource import Resource

from haizea.common.faults import Fault, FaultCode
from haizead.runtime.caller import Caller, Connection
from haizead.runtime.limits import Limiter
from haizead.web.authenticator import Authenticator
from haizead.web.json_api import problem
from haizead.web.listeners import is_loopback
from haizead.web.messages import ANY_VERB, LARGEST_BODY, HttpRequest, HttpResponse, Route, subprotocols_in
from haizead.web.peers import loopback_peer, unix_peer
from haizead.web.streamed_body import StreamedBody

TOKEN_PROTOCOL = "token."

log = logging.getLogger(__name__)


class _Channel(HTTPChannel):
    site: "Server"
    transport: Any
    is_being_answered = False
    receiver: Callable[[bytes], None] | None = None  # once it no longer speaks HTTP
    stream: StreamedBody | None = None
    length: int | None
    _is_put: bool | None = None  # until a request's first line has come

    def lineReceived(self, line: bytes) -> None:
        if self._is_put is None and line:
            self._is_put = line.startswith(b"PUT ")
        super().lineReceived(line)

    def lineLengthExceeded(self, line: bytes) -> None:
        """Twisted would hang up with no answer."""
        limit = f"an address or a header has at most {self.MAX_LENGTH // 1024} KiB"
        reply = problem(Fault(FaultCode.OVER_LIMIT, limit))
        head = f"HTTP/1.1 {reply.status} Too Long\r\nContent-Type: {reply.content_type}\r\nConnection: close\r\n"
        self.transport.write(f"{head}Content-Length: {len(reply.body)}\r\n\r\n".encode() + reply.body)
        self.transport.loseConnection()

    def allHeadersReceived(self) -> None:
        """Twisted is told that a PUT has no body, so that it is answered, or refused, before the body is read."""
        is_put, self._is_put, headers = self._is_put, None, self.requests[-1].requestHeaders
        if is_put:
            self.stream = StreamedBody(self.site.reactor, self.transport, self.length, headers.hasHeader(b"Expect"))
            self.length = 0
            headers.removeHeader(b"Expect")
            headers.setRawHeaders(b"Connection", [b"close"])
        super().allHeadersReceived()

    def rawDataReceived(self, data: bytes) -> None:
        if self.stream:
            self.stream.receive(data)
        else:
            super().rawDataReceived(data)

    def take_over(self, receiver: Callable[[bytes], None]) -> Any:
        self.receiver = receiver
        self.transport.unregisterProducer()
        return self.transport

    def dataReceived(self, data: bytes) -> None:
        if self.receiver:
            self.receiver(data)
        else:
            super().dataReceived(data)

    def connectionLost(self, reason: Any = None) -> None:
        self.site.channels.pop(self, None)
        super().connectionLost(reason)
        if self.stream:
            self.stream.close()


class Server(server.Site):
    protocol: Any = _Channel

    def __init__(
        self, reactor: Any, authenticator: Authenticator, limiter: Limiter, routes: Mapping[bytes, Route]
    ) -> None:
        super().__init__(
            _Root(authenticator, limiter, routes), _LimitedRequest, reactor=reactor, parsePOSTFormSubmission=False
        )
        self._limiter = limiter
        self.channels: dict[Any, None] = {}  # the oldest first

    def buildProtocol(self, addr: Any) -> Any:
        """When there are too many connections, the oldest one that is not being answered makes way."""
        if len(self.channels) >= self._limiter.limits.connections:
            idle = next((channel for channel in self.channels if not channel.is_being_answered), None)
            if not idle:
                return None
            del self.channels[idle]
            idle.transport.abortConnection()
        self.timeOut = self._limiter.limits.idle_time
        channel = super().buildProtocol(addr)
        self.channels[channel] = None
        return channel

    def close_connections(self) -> None:
        for channel in list(self.channels):
            if channel.receiver or channel.stream:
                channel.transport.abortConnection()
            else:
                channel.transport.loseConnection()

    def log(self, request: object) -> None:
        """Changes are logged, and calls are not."""


class _LimitedRequest(server.Request):
    """Twisted keeps a whole body before anything looks at it, so what is past the limit is dropped as it comes."""

    body_size = 0

    def gotLength(self, length: int | None) -> None:
        super().gotLength(0)  # in memory, so that a full disk cannot get in the way

    def handleContentChunk(self, data: bytes) -> None:
        self.body_size += len(data)
        if self.body_size <= LARGEST_BODY:
            super().handleContentChunk(data)
        elif self.body_size > 64 * LARGEST_BODY:
            self.loseConnection()


class _Root(Resource):
    isLeaf = True

    def __init__(self, authenticator: Authenticator, limiter: Limiter, routes: Mapping[bytes, Route]) -> None:
        super().__init__()
        self._authenticator = authenticator
        self._limiter = limiter
        self._routes = routes
        self._calls_in_hand = 0

    def render(self, request: Any) -> Any:
        finished = request.notifyFinish().addErrback(lambda _: None)
        Deferred.fromCoroutine(self._respond(request, finished))
        return server.NOT_DONE_YET

    async def _respond(self, request: Any, finished: Deferred[None]) -> None:
        channel, route = request.channel, self._route_for(request.path)
        channel.is_being_answered = True
        self._calls_in_hand += 1
        try:
            reply = await self._reply(route, request, finished)
        except Fault as fault:
            reply = route.refuse(fault)
        except Exception:
            log.exception("Error in answering %r", request.path)
            reply = route.refuse(Fault(500, "The daemon met an error of its own; its log has the details."))
        channel.is_being_answered = False
        self._calls_in_hand -= 1
        if channel.stream:
            channel.stream.close()
        if not finished.called:  # else the caller has hung up
            request.setResponseCode(reply.status)
            basics = {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body))}
            for name, value in (basics | {"X-Content-Type-Options": "nosniff", **reply.headers}).items():
                request.setHeader(name, value)
            request.write(reply.body)
            request.finish()

    def _route_for(self, path: bytes) -> Route:
        """One that ends in a slash, other than the root, has all that lies below it."""
        below = (route for start, route in self._routes.items() if start[1:].endswith(b"/") and path.startswith(start))
        return self._routes.get(path) or next(below, Route(ANY_VERB, self._show_the_way))

    async def _show_the_way(self, _: HttpRequest) -> HttpResponse:
        places = ["The portal is at /, XML-RPC at / and /RPC2, and JSON under /api/v1."]
        places += [route.signpost for route in self._routes.values() if route.signpost]
        raise Fault(FaultCode.UNKNOWN_ID, " ".join(places))

    async def _reply(self, route: Route, request: Any, finished: Deferred[None]) -> HttpResponse:
        uid, verb = unix_peer(request.channel.transport), request.method.replace(b"HEAD", b"GET")
        if self._is_from_another_site(request) or (
            uid is None and not self._authenticator.has_users and not _is_for_loopback(request)
        ):
            raise Fault(403, "This daemon answers no other site's pages and, with no users, only its own machine.")
        if verb == b"GET" and route.show:
            route = Route(verb, route.show)
        if route.verb not in (verb, ANY_VERB):
            advice = "This is a Haizea daemon. Open / in a browser, use the haizea command, or POST XML-RPC calls."
            return route.refuse(Fault(405, advice))._replace(headers={"Allow": route.verb.decode()})
        headers = [(name, value) for name, values in request.requestHeaders.getAllRawHeaders() for value in values]
        local_uid = uid
        if uid is None and self._authenticator.is_for_its_operator:
            local_uid = _loopback_peer(request.channel.transport)
        connection = Connection(partial(self._authenticator.identify, _token(request), uid, headers, local_uid))
        finished.addCallback(lambda _: connection.close())
        arguments = {
            name.decode(errors="replace"): [each.decode(errors="replace") for each in given]
            for name, given in request.args.items()
        }
        body = request.content.read() if request.body_size <= LARGEST_BODY else None
        message = HttpRequest(
            verb=verb.decode("latin-1"),
            path=request.path.decode("latin-1"),
            arguments=arguments,
            headers=headers,
            body=body,
            identify=partial(self._admit, connection),
            take_over=request.channel.take_over,
            stream=request.channel.stream,
        )
        return await route.answer(message)

    def _is_from_another_site(self, request: Any) -> bool:
        """A proxy signs in whatever a browser sends it, so behind one a page that came without TLS is not ours."""
        origin, host = _header(request, b"Origin"), _header(request, b"Host")
        if origin == f"http://{host}":
            return self._authenticator.has_proxy and not _is_for_loopback(request)
        return origin not in ("", f"https://{host}")

    def _admit(self, connection: Connection) -> Caller:
        caller = connection.identify()._replace(connection=connection)
        self._limiter.require_room(caller, self._calls_in_hand)
        return caller


def _header(request: Any, name: bytes) -> str:
    return str((request.getHeader(name) or b"").decode("latin-1"))


def _token(request: Any) -> str | None:
    scheme, _, credentials = _header(request, b"Authorization").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip()
    for protocol in subprotocols_in(_header(request, b"Sec-WebSocket-Protocol")):
        if protocol.startswith(TOKEN_PROTOCOL):  # a page can give a WebSocket no other header
            return protocol.removeprefix(TOKEN_PROTOCOL)
    if not scheme:
        return None
    return str(request.getPassword().decode("latin-1")) or None


def _is_for_loopback(request: Any) -> bool:
    """A page whose own name has been pointed at 127.0.0.1 still sends that name."""
    try:
        return is_loopback(urlsplit(f"//{_header(request, b'Host') or 'localhost'}").hostname or "")
    except ValueError:
        return False


def _loopback_peer(transport: Any) -> int | None:
    theirs, ours = transport.getPeer(), transport.getHost()
    return loopback_peer((theirs.host, theirs.port), (ours.host, ours.port))
