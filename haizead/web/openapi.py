"""The JSON API's description, made from the methods' own checks and help, and the client's types of their replies."""

from collections.abc import Mapping
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict

from haizea.common import VERSION
from haizea.common.faults import FaultCode
from haizead.formats.validation import Schema, schema_of
from haizead.runtime.method import Endpoint, Method, help_of
from haizead.web.messages import PREFIX

PROBLEM_TYPE = "application/problem+json"
_PLAIN_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_PROBLEM = {
    "type": "object",
    "properties": {"title": {"type": "string"}, "status": {"type": "integer"}, "detail": {"type": "string"}},
    "required": ["title", "status", "detail"],
}


def description(methods: Mapping[str, Method], needs_a_token: bool) -> dict[str, Any]:
    schemas: dict[str, Schema] = {"Problem": _PROBLEM}
    paths: dict[str, dict[str, Any]] = {}
    for method in methods.values():
        if endpoint := method.endpoint:
            operation = _operation(endpoint, method, needs_a_token, schemas)
            paths.setdefault(endpoint.path, {})[endpoint.verb.lower()] = operation
    refusal = {"description": "A fault; detail says why", "content": {PROBLEM_TYPE: {"schema": _reference("Problem")}}}
    token = {"type": "http", "scheme": "bearer"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Haizea", "version": VERSION},
        "servers": [{"url": PREFIX}],
        "security": [{"token": []}] * needs_a_token,
        "paths": paths,
        "components": {"schemas": schemas, "responses": {"Fault": refusal}, "securitySchemes": {"token": token}},
    }


def _operation(endpoint: Endpoint, method: Method, has_token: bool, schemas: dict[str, Schema]) -> dict[str, Any]:
    fields, in_path = schema_of(method.takes), endpoint.path_fields
    others = {name: schema for name, schema in fields["properties"].items() if name not in in_path}
    required = [name for name in fields["required"] if name in others]
    parameters = [_parameter(name, "path", fields["properties"][name], True) for name in in_path]
    reply = {"content": {"application/json": {"schema": _schema_for(method.returns, schemas)}}}
    responses: dict[str, Any] = {"200": reply | {"description": "Done"}}
    if method.creates:
        responses = {
            "200": reply | {"description": method.creates.not_stored},
            "201": reply | {"description": method.creates.stored},
        }
    responses |= {str(int(code)): {"$ref": "#/components/responses/Fault"} for code in sorted([*FaultCode, 415])}
    text = help_of(method.run)
    operation = {
        "operationId": method.name,
        "tags": [method.name.partition(".")[0]],
        "description": " ".join((text.partition("}")[2] if text.startswith("{") else text).split()),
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
    return (
        schema | {"type": [*schema["type"], "null"]} | ({"enum": [*schema["enum"], None]} if "enum" in schema else {})
    )


def _schema_for(hint: Any, schemas: dict[str, Schema]) -> Schema:
    """A later release may add fields to a reply."""
    if is_typeddict(hint):
        if hint.__name__ not in schemas:
            schema = schemas[hint.__name__] = {"type": "object", "required": sorted(hint.__required_keys__)}
            schema["properties"] = {name: _schema_for(each, schemas) for name, each in get_type_hints(hint).items()}
        return _reference(hint.__name__)
    if get_origin(hint) is list:
        return {"type": "array", "items": _schema_for(get_args(hint)[0], schemas)}
    if get_origin(hint) is dict:
        return {"type": "object", "additionalProperties": _schema_for(get_args(hint)[1], schemas)}
    if choices := get_args(hint):
        return {"anyOf": [_schema_for(each, schemas) for each in choices]}
    return {} if hint is Any else {"type": _PLAIN_TYPES[hint]}


def _reference(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}
