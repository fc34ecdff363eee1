"""The JSON API's description, made from the methods' Structs and their help."""

from collections.abc import Mapping
from typing import Any

from msgspec.json import schema_components

from haizea.common import VERSION
from haizea.common.faults import FaultCode
from haizead.contract.fields import check_for
from haizead.formats.validation import Schema, schema_of
from haizead.runtime.method import Endpoint, Method
from haizead.web.messages import PREFIX

PROBLEM_TYPE = "application/problem+json"
_REFERENCE = "#/components/schemas/{name}"
_PROBLEM = {
    "type": "object",
    "properties": {"title": {"type": "string"}, "status": {"type": "integer"}, "detail": {"type": "string"}},
    "required": ["title", "status", "detail"],
}


def description(methods: Mapping[str, Method], needs_a_token: bool) -> dict[str, Any]:
    routed = [(method, method.endpoint) for method in methods.values() if method.endpoint]
    replies, shapes = schema_components([method.returns for method, _ in routed], ref_template=_REFERENCE)
    schemas = {"Problem": _PROBLEM} | {name: _without_nulls(shape) for name, shape in shapes.items()}
    paths: dict[str, dict[str, Any]] = {}
    for (method, endpoint), reply in zip(routed, replies, strict=True):
        paths.setdefault(endpoint.path, {})[endpoint.verb.lower()] = _operation(endpoint, method, needs_a_token, reply)
    problem = {"$ref": _REFERENCE.format(name="Problem")}
    refusal = {"description": "A fault; detail says why", "content": {PROBLEM_TYPE: {"schema": problem}}}
    token = {"type": "http", "scheme": "bearer"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Haizea", "version": VERSION},
        "servers": [{"url": PREFIX}],
        "security": [{"token": []}] if needs_a_token else [],
        "paths": paths,
        "components": {"schemas": schemas, "responses": {"Fault": refusal}, "securitySchemes": {"token": token}},
    }


def _operation(endpoint: Endpoint, method: Method, has_token: bool, returns: Schema) -> dict[str, Any]:
    fields, in_path = schema_of(check_for(method.takes)), endpoint.path_fields
    others = {name: schema for name, schema in fields["properties"].items() if name not in in_path}
    required = [name for name in fields["required"] if name in others]
    parameters = [_parameter(name, "path", fields["properties"][name], True) for name in in_path]
    reply = {"content": {"application/json": {"schema": returns}}}
    responses: dict[str, Any] = {"200": reply | {"description": "Done"}}
    if method.creates:
        responses = {
            "200": reply | {"description": method.creates.not_stored},
            "201": reply | {"description": method.creates.stored},
        }
    responses |= {str(int(code)): {"$ref": "#/components/responses/Fault"} for code in sorted([*FaultCode, 415])}
    operation = {
        "operationId": method.name,
        "tags": [method.name.partition(".")[0]],
        "description": " ".join(method.summary.split()),
        "responses": responses,
    }
    if not endpoint.has_body:
        parameters += [_parameter(name, "query", schema, name in required) for name, schema in others.items()]
        return operation | {"parameters": parameters}
    body = _published(fields | {"properties": others, "required": required})
    content = {"application/json": {"schema": body}}
    is_needed = bool(required) or not has_token  # with neither a token nor JSON, a call could be a page's forgery
    return operation | {"parameters": parameters, "requestBody": {"required": is_needed, "content": content}}


def _parameter(name: str, place: str, schema: Schema, is_required: bool) -> dict[str, Any]:
    """In an address a field has one form, which is the first of these that it takes."""
    forms = ("array", "object", "string") if place == "query" else ("string",)
    form = next((each for each in forms if each in schema["type"]), schema["type"][0])
    if form == "object":
        texts = {"type": "object", "additionalProperties": {"type": "string"}}
        return {"name": name, "in": place, "style": "deepObject", "explode": True, "schema": texts}
    own = {
        key: value
        for key, value in schema.items()
        if key != "additionalProperties" and (key, form) != ("items", "string")
    }
    return {"name": name, "in": place, "required": is_required, "schema": _published(own | {"type": [form]})}


def _published(schema: Schema) -> Schema:
    """A field that is null counts as left out."""
    result = schema | {"type": schema["type"][0] if len(schema["type"]) == 1 else schema["type"]}
    if "properties" in schema:
        result["properties"] = {
            name: _published(own if name in schema["required"] else _or_null(own))
            for name, own in schema["properties"].items()
        }
    return result | {key: _published(schema[key]) for key in ("items", "additionalProperties") if schema.get(key)}


def _or_null(schema: Schema) -> Schema:
    nullable = schema | {"type": [*schema["type"], "null"]}
    if "enum" in schema:
        nullable["enum"] = [*schema["enum"], None]
    return nullable


def _without_nulls(reply: Schema) -> Schema:
    """In a reply, a field that is None is left out."""
    properties = {}
    for name, own in reply["properties"].items():
        choices = [choice for choice in own.get("anyOf", [own]) if choice != {"type": "null"}]
        properties[name] = choices[0] if len(choices) == 1 else {"anyOf": choices}
    return reply | {"properties": properties}
