"""A field that has its default is not stored. So a new name or a new default would change old records in silence.

`python -m tests.store.test_stored_keys` adds new fields to the record. Take one out only with a migration.
"""

import gc
import json
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

from msgspec.structs import fields

from haizead import features
from haizead.store.layout import Layout

RECORD = Path(__file__).with_name("stored_keys.json")


def default_of(field):
    if field.required:
        return "required"
    return repr(field.default_factory() if callable(field.default_factory) else field.default)


def stored_keys():
    for module in walk_packages(features.__path__, "haizead.features."):
        import_module(module.name)
    gc.unfreeze()  # or it would not list them
    structs = [each.struct for each in gc.get_objects() if type(each) is Layout]
    gc.freeze()
    return {f"{struct.__name__}.{field.name}": default_of(field) for struct in structs for field in fields(struct)}


def test_no_stored_field_has_another_name_or_default():
    recorded, now = json.loads(RECORD.read_text()), stored_keys()
    assert "Lease.state" in recorded
    assert {key: now.get(key) for key in recorded} == recorded


if __name__ == "__main__":
    RECORD.write_text(json.dumps(stored_keys() | json.loads(RECORD.read_text()), indent=2, sort_keys=True) + "\n")
