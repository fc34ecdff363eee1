"""JSON over HTTP: another view of the methods that XML-RPC has."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

from haizea.common import wire
from haizea.common.faults import Fault, FaultCode
from haizead.formats.validation import Schema, quoted, schema_of
from haizead.runtime.caller import Caller
from haizead.runtime.dispatch import Dispatcher
from haizead.runtime.engine import Engine
from haizead.runtime.method import Fields
from haizead.web import json_text
from haizead.web.endpoints import ENDPOINTS, PREFIX, Endpoint
from haizead.web.messages import ANY_VERB, PRIVATE, HttpRequest, HttpResponse, Route, require_body
from haizead.web.openapi import PROBLEM_TYPE, description


class JsonApi:
    def __init__(self, engine: Engine, dispatcher: Dispatcher) -> None:
        self._engine = engine
        self._dispatcher = dispatcher
        self._description = cache(lambda has_users: json_text.written(description(dispatcher.methods, has_users)))
        self._by_path: dict[str, dict[str, Endpoint]] = {}
        for endpoint in ENDPOINTS:
            self._by_path.setdefault(re.sub(r"\{\w+\}", "{}", endpoint.path), {})[endpoint.verb] = endpoint
        self.routes = {
            f"{PREFIX}/openapi.json".encode(): Route(b"GET", self._describe, problem),
            f"{PREFIX}/".encode(): Route(ANY_VERB, self._answer, problem),
        }

    async def _describe(self, _: HttpRequest) -> HttpResponse:
        return HttpResponse(self._description(self._dispatcher.access.has_users), content_type="application/json")

    async def _answer(self, request: HttpRequest) -> HttpResponse:
        parts = request.path.removeprefix(PREFIX).split("/")
        pattern = "/".join([*parts[:2], "{}", *parts[3:]]) if len(parts) > 2 and parts[2] else ""
        if not (endpoints := self._by_path.get("/".join(parts).replace("{", "")) or self._by_path.get(pattern)):
            raise Fault(FaultCode.UNKNOWN_ID, f"there is nothing at {quoted(request.path)}; see {PREFIX}/openapi.json")
        if not (endpoint := endpoints.get(request.verb)):
            allowed = ", ".join(endpoints)
            return problem(Fault(405, f"this address takes {allowed}"))._replace(headers={"Allow": allowed})
        caller = request.identify()
        _refuse_forgery(request, endpoint)
        fields = await self._fields(request, endpoint, caller)
        for name in endpoint.path_fields:
            if name in fields:
                raise Fault(FaultCode.INVALID, f"{name}: is in the address already")
            fields[name] = json_text.require_writable(unquote(parts[2]), name)
        return await self._reply(endpoint, await self._dispatcher.call(endpoint.method, [fields], caller), caller)

    async def _fields(self, request: HttpRequest, endpoint: Endpoint, caller: Caller) -> Fields:
        schema = schema_of(self._dispatcher.methods[endpoint.method].check)
        if not endpoint.has_body:
            if request.body not in (b"", b"{}"):
                raise Fault(FaultCode.INVALID, f"the fields of a {endpoint.verb} go in its query, and not in a body")
            return _from_query(request.arguments, schema)
        if request.arguments:
            raise Fault(FaultCode.INVALID, f"the fields of a {endpoint.verb} go in its body, and not in the query")
        fields: Fields = json_text.parsed(require_body(request) or b"{}")
        if fields is None:
            raise Fault(FaultCode.INVALID, "the body: must be of type object")
        await self._engine.in_slices(caller, json_text.steps_of_checking(fields, schema))
        return fields

    async def _reply(self, endpoint: Endpoint, result: Any, caller: Caller) -> HttpResponse:
        if wire.is_long(result):
            body = b"".join(await self._engine.in_slices(caller, json_text.in_pieces(result)))
        else:
            body = json_text.written(result)
        reply = partial(HttpResponse, body, content_type="application/json")
        if endpoint.method == "lease.create" and result["id"]:
            return reply(HTTPStatus.CREATED, headers=PRIVATE | {"Location": f"{PREFIX}/leases/{result['id']}"})
        return reply(headers=PRIVATE)


def problem(fault: Fault) -> HttpResponse:
    """As RFC 9457 has it."""
    code = int(fault.code)
    body = {"type": "about:blank", "title": HTTPStatus(code).phrase, "status": code, "detail": fault.message}
    challenge = {"WWW-Authenticate": 'Bearer realm="Haizea"'} if code == FaultCode.NOT_AUTHENTICATED else {}
    return HttpResponse(json_text.written(body), code, PROBLEM_TYPE, challenge)


def _refuse_forgery(request: HttpRequest, endpoint: Endpoint) -> None:
    """Unasked, a page can have a browser fetch or post to another site, but with neither JSON nor a token."""
    if request.header("Sec-Fetch-Site") in ("cross-site", "same-site"):
        raise Fault(FaultCode.NOT_ALLOWED, "this daemon answers no other site's pages")
    is_bare = request.body == b"" and request.header("Authorization").lower().startswith("bearer ")
    if endpoint.has_body and request.content_type != "application/json" and not is_bare:
        raise Fault(
            HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"a {endpoint.verb} needs the header Content-Type: application/json"
        )


def _from_query(arguments: Mapping[str, Sequence[str]], schema: Schema) -> Fields:
    """A list is its name repeated, and a map is written as tags[key]=value."""
    fields: Fields = {}
    for name, given in arguments.items():
        texts = [json_text.require_writable(text, name[:64]) for text in (name, *given)][1:]
        field, bracket, key = name.partition("[")
        types = schema["properties"].get(field, {}).get("type", ())
        if bracket and key.endswith("]") and "object" in types and isinstance(fields.setdefault(field, {}), dict):
            fields[field][key[:-1]] = texts[0] if len(texts) == 1 else texts
        elif name in fields or (len(texts) > 1 and "array" not in types):
            raise Fault(FaultCode.INVALID, f"{name[:64]}: is given twice")
        else:
            fields[name] = texts if "array" in types else texts[0]
    return fields
