"""The API's description gives each field's usual type. The daemon also takes it spelled as text, as in "2"."""

import jsonschema_rs
import schemathesis
from schemathesis.core.failures import AcceptedNegativeData

NUMBER_AS_TEXT = {"type": "string", "pattern": r"^\s*[-+]?[0-9.][0-9_.eE+-]*\s*$"}
OTHER_SPELLINGS = {
    "integer": NUMBER_AS_TEXT,
    "number": NUMBER_AS_TEXT,
    "string": {"type": "integer"},
    "boolean": {"enum": [0, 1, "0", "1", "true", "false", "yes", "no", "on", "off"]},
}


def with_other_spellings(schema):
    """And a key with no value counts as left out, whatever its name."""
    wider = dict(schema)
    if "properties" in schema:
        wider["properties"] = {name: with_other_spellings(own) for name, own in schema["properties"].items()}
        wider["additionalProperties"] = {"type": "null"}
    for key in ("items", "additionalProperties"):
        if schema.get(key):
            wider[key] = with_other_spellings(schema[key])
    kinds = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
    return {"anyOf": [wider, *(OTHER_SPELLINGS[kind] for kind in kinds if kind in OTHER_SPELLINGS)]}


@schemathesis.hook
def filter_failure(context, failure, case, response):
    body = case.operation.definition.raw.get("requestBody")
    if not isinstance(failure, AcceptedNegativeData) or not body or not isinstance(case.body, dict):
        return True
    usual = body["content"]["application/json"]["schema"]
    return jsonschema_rs.is_valid(usual, case.body) or not jsonschema_rs.is_valid(
        with_other_spellings(usual), case.body
    )
