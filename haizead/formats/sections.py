"""Sections of the configuration, declared as NamedTuples. Each field is a key, with its type, check and default.

A key is `name: Annotated[type, check] = default`, and a `Literal` is its own check. A key with no default is required.
One whose default is None or () is left out of the checked tree unless it is given.
"""

from collections.abc import Mapping
from os.path import expanduser
from pathlib import Path
from types import MappingProxyType, UnionType
from typing import Annotated, Any, get_args, get_origin

from haizead.formats.validation import Check, record
from haizead.formats.values import choice

REQUIRED = object()

Keys = dict[str, tuple[Check, object]]  # each with its check and its default


def keys_of(section: Any) -> Keys:
    return {
        name: (
            hint.__metadata__[0] if get_origin(hint) is Annotated else choice(get_args(hint)),
            section._field_defaults.get(name, REQUIRED),
        )
        for name, hint in section.__annotations__.items()
    }


def checks_of(section: Any) -> dict[str, Check]:
    return {name: check for name, (check, _) in keys_of(section).items()}


def check_of(keys: Keys) -> Check:
    """It fills in the defaults. A section within this one fills in its own."""
    defaults = {
        name: {} if isinstance(default, tuple | Mapping) else default
        for name, (_, default) in keys.items()
        if default not in (None, (), REQUIRED)
    }
    required = [name for name, (_, default) in keys.items() if default is REQUIRED]
    return record({name: check for name, (check, _) in keys.items()}, defaults, required)


def frozen(kind: Any, checked: Any, folder: Path) -> Any:
    """A checked value as its declared type. A `Path` is relative to the folder."""
    if get_origin(kind) in (Annotated, UnionType):
        return frozen(get_args(kind)[0], checked, folder)
    if kind is Path:
        return folder / expanduser(checked)
    if kind is Any or not isinstance(checked, list | dict):
        return checked
    if isinstance(checked, list):
        return tuple(frozen(get_args(kind)[0], member, folder) for member in checked)
    if get_origin(kind) is Mapping:
        return MappingProxyType({key: frozen(get_args(kind)[1], member, folder) for key, member in checked.items()})
    return kind(**{key: frozen(kind.__annotations__[key], member, folder) for key, member in checked.items()})
