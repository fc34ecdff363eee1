"""The commands' flags and the public Python names, in a form to which a later release may only add."""

import dataclasses
import enum
import inspect
import runpy
import sys
import typing
from argparse import ArgumentParser, _SubParsersAction
from functools import partial
from importlib import import_module
from importlib.metadata import distribution
from unittest.mock import patch

PUBLIC_MODULES = ("haizea", "haizead.plugins", "haizead.experiment")


def commands():
    scripts = distribution("haizea").entry_points.select(group="console_scripts")
    mains = {script.name: script.load() for script in scripts}
    mains["haizea -c"] = partial(runpy.run_module, "haizead.cli.original", run_name="__main__")
    return {name: flags_of(_parser_of(main)) for name, main in sorted(mains.items())}


def flags_of(parser):
    flags, commands, required, positions = {}, {}, [], 0
    for action in parser._actions:
        if isinstance(action, _SubParsersAction):
            commands = {name: flags_of(command) for name, command in action.choices.items()}
            continue
        positions += not action.option_strings
        names = action.option_strings or [f"argument {positions}"]
        takes = {"values": 1 if action.nargs is None else action.nargs}
        flags |= dict.fromkeys(names, takes | ({"choices": _as_set(action.choices)} if action.choices else {}))
        if action.required and action.nargs != "*":
            required.append(names[-1])
    return {"flags": flags, "required": required} | ({"commands": commands} if commands else {})


def python_names():
    modules = map(import_module, PUBLIC_MODULES)
    return {module.__name__: {name: described(getattr(module, name)) for name in module.__all__} for module in modules}


def described(thing):
    if not inspect.isclass(thing):
        return _signature(thing)
    if issubclass(thing, enum.Enum):
        return {"members": {member.name: member.value for member in thing}}
    if typing.is_typeddict(thing):
        return {"keys": _as_set(thing.__annotations__), "always there": _as_set(thing.__required_keys__)}
    if dataclasses.is_dataclass(thing):
        return {"fields": _as_set(field.name for field in dataclasses.fields(thing))}
    functions = inspect.getmembers(thing, inspect.isfunction)
    methods = {name: _signature(function) for name, function in functions if not name.startswith("_")}
    if typing.Protocol in thing.__bases__:
        # Users write these methods, so there can be no further one, and no further argument.
        return {"required": [f"{name}({', '.join(method['names'])})" for name, method in methods.items()]}
    if inspect.isfunction(thing.__init__):
        methods["__init__"] = _signature(thing.__init__)
    return {"bases": _as_set(base.__name__ for base in thing.__mro__[1:]), "methods": methods}


def _signature(function):
    parameters = inspect.signature(function).parameters.values()
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return {
        "names": {each.name: True for each in named if each.kind != each.POSITIONAL_ONLY},
        "positions": {each.name: place for place, each in enumerate(named) if each.kind != each.KEYWORD_ONLY},
        "defaults": {each.name: repr(each.default) for each in named if each.default is not each.empty},
        "required": [each.name for each in named if each.default is each.empty],
    }


def _as_set(names):
    return dict.fromkeys(sorted(names), True)


class _ParserFoundError(Exception):
    pass


def _parser_of(main):
    def found(parser, *_):
        raise _ParserFoundError(parser)

    with patch.object(ArgumentParser, "parse_args", found), patch.object(sys, "argv", ["command"]):
        try:
            main()
        except _ParserFoundError as error:
            return error.args[0]
    raise AssertionError(f"{main} reads no arguments")
