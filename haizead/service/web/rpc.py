"""XML-RPC over HTTP."""

import xmlrpc.client
from xml.parsers.expat import ExpatError

from defusedxml import DefusedXmlException
from defusedxml.xmlrpc import DefusedExpatParser
from twisted.internet.threads import deferToThread

from haizea import Fault, FaultCode, _wire
from haizead.service.api.dispatch import Dispatcher
from haizead.service.web.server import LARGEST_BODY, Reply, Route, Visit

DEEPEST_NESTING = 16


def rpc_routes(dispatcher: Dispatcher) -> dict[bytes, Route]:
    async def answer(visit: Visit) -> Reply:
        # A web page can send a form or plain text to another site unasked, but not XML.
        if visit.content_type not in ("text/xml", "application/xml"):
            return Reply(b"An XML-RPC call needs the header Content-Type: text/xml.\n", 415)
        try:
            caller = visit.identify()
            if visit.body is None:
                raise Fault(FaultCode.OVER_LIMIT, f"a call is at most {LARGEST_BODY // 2**20} MiB")
            result = await dispatcher.call(*_parse_call(visit.body), caller)
            is_long = isinstance(result, list)  # of hosts, or of a multicall's results
            body = await deferToThread(_wire.response, result) if is_long else _wire.response(result)
        except Fault as fault:
            body = _wire.fault(fault.code, fault.message)
        return Reply(body, content_type="text/xml; charset=utf-8")

    return dict.fromkeys((b"/", b"/RPC2"), Route(b"POST", answer))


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
