"""XML-RPC over HTTP: reads calls within limits, and keeps web pages from forging them."""

import xmlrpc.client
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit
from xml.parsers.expat import ExpatError

from defusedxml import DefusedXmlException
from defusedxml.xmlrpc import DefusedExpatParser
from twisted.internet.defer import Deferred
from twisted.internet.threads import deferToThread
from twisted.web import server
from twisted.web.resource import Resource

from haizea import Fault, FaultCode, _wire
from haizead.service.dispatch import Dispatcher

LARGEST_BODY = 2**20
DEEPEST_NESTING = 16
IDLE_TIMEOUT_S = 300
LONGEST_LIST_ON_THE_REACTOR = 1000


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Site(server.Site):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(_Endpoint(dispatcher), requestFactory=_LimitedRequest, timeout=IDLE_TIMEOUT_S)

    def log(self, request: object) -> None:
        """Changes are logged, and calls are not."""


class _LimitedRequest(server.Request):
    """Twisted keeps a whole body before anything looks at it, so what is past the limit is dropped as it comes."""

    body_size = 0

    def handleContentChunk(self, data: bytes) -> None:
        self.body_size += len(data)
        if self.body_size <= LARGEST_BODY:
            super().handleContentChunk(data)
        elif self.body_size > 64 * LARGEST_BODY:
            self.loseConnection()


class _Endpoint(Resource):
    isLeaf = True

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def render(self, request: Any) -> Any:
        if refusal := _refusal(request):
            request.setResponseCode(refusal[0])
            request.setHeader("Content-Type", "text/plain; charset=utf-8")
            request.setHeader("Allow", "POST")
            return f"{refusal[1]}\n".encode()
        finished = request.notifyFinish().addErrback(lambda _: None)
        Deferred.fromCoroutine(self._answer(request, finished))
        return server.NOT_DONE_YET

    async def _answer(self, request: Any, finished: Deferred[None]) -> None:
        try:
            if request.body_size > LARGEST_BODY:
                raise Fault(FaultCode.OVER_LIMIT, f"a call is at most {LARGEST_BODY // 2**20} MiB")
            result = await self._dispatcher.call(*_parse_call(request.content.read()))
            is_long = isinstance(result, list) and len(result) > LONGEST_LIST_ON_THE_REACTOR
            body = await deferToThread(_wire.response, result) if is_long else _wire.response(result)
        except Fault as fault:
            body = _wire.fault(fault.code, fault.message)
        if not finished.called:  # else the caller has hung up
            request.setHeader("Content-Type", "text/xml; charset=utf-8")
            request.setHeader("Content-Length", str(len(body)))
            request.write(body)
            request.finish()


def _refusal(request: Any) -> tuple[int, str] | None:
    def header(name: bytes) -> str:
        return str((request.getHeader(name) or b"").decode("latin-1"))

    try:
        host = urlsplit(f"//{header(b'Host') or 'localhost'}").hostname or ""
    except ValueError:
        host = ""
    if header(b"Origin") or not is_loopback(host):
        return 403, "This daemon answers programs on its own machine only, and no web pages."
    if request.path not in (b"/", b"/RPC2"):
        return 404, "The XML-RPC API is at / and /RPC2."
    if request.method != b"POST":
        return 405, "This is a Haizea daemon. Use the haizea command, or POST XML-RPC calls."
    if header(b"Content-Type").partition(";")[0].strip().lower() not in ("text/xml", "application/xml"):
        return 415, "An XML-RPC call needs the header Content-Type: text/xml."
    return None


class _ShallowUnmarshaller(xmlrpc.client.Unmarshaller):
    def start(self, tag: str, attrs: dict[str, str]) -> None:
        if len(self._marks) > DEEPEST_NESTING:
            raise Fault(FaultCode.OVER_LIMIT, f"values are nested at most {DEEPEST_NESTING} deep")
        super().start(tag, attrs)


def _parse_call(body: bytes) -> tuple[str, tuple[object, ...]]:
    unmarshaller = _ShallowUnmarshaller(use_builtin_types=True)
    parser = DefusedExpatParser(unmarshaller, forbid_dtd=True)
    try:
        parser.feed(body)
        parser.close()
        params, name = unmarshaller.close(), unmarshaller.getmethodname()
    except ExpatError as error:
        raise Fault(FaultCode.INVALID, f"the call is not well-formed XML: {error}") from None
    except DefusedXmlException:
        raise Fault(FaultCode.INVALID, "a call may not have a DTD or entities") from None
    except (xmlrpc.client.Error, ArithmeticError, LookupError, TypeError, ValueError):
        name = None
    if name is None:
        raise Fault(FaultCode.INVALID, "the XML is not an XML-RPC call with a methodName and well-formed values")
    return name, params
