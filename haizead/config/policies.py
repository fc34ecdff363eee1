"""Policies as the configuration names them: built in, or `module:Class`, either of them with options."""

import re
import sys
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.validation import Check, record


class Policy(NamedTuple):
    use: str
    options: Any  # its class's keyword arguments


PolicyChoice = Policy | str  # the name alone, if it has no options


class Role(NamedTuple):
    section: str
    key: str
    method: str
    built_in: Mapping[str, str | None]  # None for what the scheduler does with no policy at all


def _in(module: str, **classes: str) -> dict[str, str | None]:
    return {name.replace("_", "-"): f"haizead.policies.{module}:{title}" for name, title in classes.items()}


ROLES = {
    "admission": Role(
        "scheduling", "admission", "refusal", {"accept-all": None} | _in("admission", no_reservations="NoReservations")
    ),
    "queue_order": Role(
        "scheduling",
        "queue_order",
        "order",
        {"fifo": None, "auction": None} | _in("sharing", fair="Fair", drf="Drf", packing="Packing"),
    ),
    "host_selection": Role(
        "scheduling",
        "host_selection",
        "order",
        {"tight": None} | _in("hosts", first="First", greedy="Greedy", locality="Locality"),
    ),
    "victim_selection": Role("scheduling", "victim_selection", "order", _in("victims", least_loss="LeastLoss")),
    "prediction": Role("scheduling", "prediction", "predict", {"none": None} | _in("prediction", recent="Recent")),
    "pricing": Role(
        "pricing",
        "policy",
        "price",
        {"free": None} | _in("pricing", fair="Fair", random="RandomMultiple", maximum="Maximum", adaptive="Adaptive"),
    ),
    "ranking": Role(
        "auction",
        "ranking",
        "order",
        _in(
            "rankings",
            lookahead="Lookahead",
            density="Density",
            tsra="Tsra",
            k_tsra="KTsra",
            edf="Edf",
            gvmpac="Gvmpac",
        ),
    ),
}


def policy_check(role_name: str) -> Check:
    built_in = values.choice(ROLES[role_name].built_in)

    def name(value: object) -> object:
        if isinstance(value, str) and ":" in value:
            if not re.fullmatch(r"\w+(?:\.\w+)*:\w+", value.strip()):
                raise ValueError("a policy of your own is named module:Class")
            return value.strip()
        return built_in(value)

    with_options = record({"use": name, "options": _options}, {"options": {}}, required=["use"])
    return lambda value: with_options(value) if isinstance(value, dict) else name(value)


def policy_name(chosen: PolicyChoice) -> str:
    return chosen.use if isinstance(chosen, Policy) else chosen


def module_file(name: str, folder: Path | None) -> Path | None:
    """Where a policy of the user's would be loaded from. Nothing is run to find that out."""
    module, colon, _ = name.partition(":")
    if not colon:
        return None
    places, spec = list(sys.path), None
    if folder:
        places.append(str(folder))
    for part in module.split("."):
        if not (spec := PathFinder.find_spec(part, places)):
            return None
        places = [*getattr(spec.submodule_search_locations, "_path", spec.submodule_search_locations or ())]
    return Path(spec.origin) if spec and spec.origin else None


def load_policies(
    choices: Mapping[str, PolicyChoice], folder: Path | None, objects: Mapping[str, object]
) -> dict[str, Callable[[], object]]:
    """Makes each once, so that a mistake shows at the start. The objects, by role, are made already."""
    makers: dict[str, Callable[[], object]] = {}
    has_auction = policy_name(choices["queue_order"]) == "auction"
    for role_name, role in ROLES.items():
        name, options = chosen if isinstance(chosen := choices[role_name], Policy) else (chosen, {})
        where = f"{role.section}.{role.key}: {name}"
        if role_name == "ranking" and not has_auction and name in role.built_in and not options:
            continue  # there is no mistake to find
        if role_name in objects:
            makers[role_name] = _requiring(role.method, partial(objects.__getitem__, role_name), where)
        elif path := role.built_in.get(name, name):
            if name not in role.built_in and folder and str(folder) not in sys.path:
                sys.path.append(str(folder))
            makers[role_name] = _maker(path, options, role.method, where)
        elif options:
            raise InputError(f"{where} takes no options")
    if not has_auction:
        makers.pop("ranking", None)
    return makers


def _maker(path: str, options: dict[str, Any], method: str, where: str) -> Callable[[], object]:
    module, _, title = path.partition(":")

    def make() -> object:
        return getattr(import_module(module), title)(**deepcopy(options))

    return _requiring(method, make, where)


def _requiring(method: str, make: Callable[[], object], where: str) -> Callable[[], object]:
    try:
        policy = make()
    except BaseException as error:
        if unknown := re.search("unexpected keyword argument (.*)", str(error)):
            raise InputError(f"{where} has no option {unknown[1]}") from None
        raise InputError(f"{where} cannot be loaded: {_described(error)}") from None
    if not callable(getattr(policy, method, None)):
        raise InputError(f"{where} has no method {method}")
    return make


def _described(error: BaseException) -> str:
    """With the last line of the policy's that led to it."""
    from traceback import extract_tb

    frames = [
        each
        for each in extract_tb(error.__traceback__)
        if each.filename != __file__ and "importlib" not in each.filename
    ]
    last = next((each for each in reversed(frames) if each.filename == frames[0].filename), None)
    place = f" ({last.filename}, line {last.lineno})" if last else ""
    return f"{type(error).__name__}: {error}{place}"


def _options(value: object) -> Any:
    if not isinstance(value, dict):
        raise ValueError("must be a mapping of names to values")
    return _typed(value)


def _typed(value: Any) -> Any:
    """YAML is read as text, so numbers, true and false are told here."""
    if isinstance(value, dict):
        return {key: _typed(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_typed(member) for member in value]
    if isinstance(value, str) and values.is_number(value):
        return values.number(-values.LARGEST)(value)
    return {"true": True, "false": False}.get(value.lower(), value) if isinstance(value, str) else value
