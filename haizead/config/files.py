"""Loads the configuration: YAML or the original Haizea's INI, with settings from the command line laid over it."""

from collections.abc import Sequence
from pathlib import Path

from haizead.config.configuration import Config
from haizead.config.schema import check_configuration
from haizead.config.users import require_their_projects
from haizead.formats.errors import InputError
from haizead.formats.validation import tidy_keys, validate

_INI_SUFFIXES = {".conf", ".ini", ".cfg"}


def is_ini(path: Path) -> bool:
    return path.suffix not in (".yaml", ".yml") and any(suffix.lower() in _INI_SUFFIXES for suffix in path.suffixes)


def load_config(path: Path | None, overrides: Sequence[str] = ()) -> Config:
    """Each override is `dotted.key=YAML value`."""
    if not path and not overrides:
        return Config(validate(check_configuration, {}))
    from haizea import _yaml

    unused: list[str] = []
    tree: object
    try:
        if path and is_ini(path):
            from haizead.config.original_ini import translate_ini

            tree, unused, _ = translate_ini(path)
        else:
            tree = (_yaml.read_file(path) if path else None) or {}
    except ValueError as error:
        raise InputError(str(error)) from None
    warnings = [f"{path}: these options have no effect here: {', '.join(unused)}"] if unused else []
    return config_from(tree, overrides, str(path or ""), path and path.absolute().parent, *warnings)


def config_from(tree: object, overrides: Sequence[str], source: str, folder: Path | None, *warnings: str) -> Config:
    from haizea import _yaml

    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals or not value.strip():
            raise InputError(f"--set {override}: expected KEY=VALUE, such as scheduling.backfilling=off")
        try:
            tree = _with(tree, key.split("."), _yaml.parse(value, f"--set {key}"))
        except ValueError as error:
            raise InputError(str(error)) from None
    source = " or ".join(filter(None, (source, "--set" * bool(overrides))))
    config = Config(validate(check_configuration, tree, source), folder, warnings)
    require_their_projects(config.users, config.projects.listed, source)
    if not config.is_simulated and not config.libvirt().trust_local_users and not config.users:
        advice = "must be true on a site with no users, as every local user could then run VMs on the hosts"
        raise InputError(f"{source}: enactment.trust_local_users: {advice}")
    return config


def _with(tree: object, keys: list[str], value: object) -> object:
    if not keys:
        return value
    if not isinstance(tree, dict):
        return tree  # validation will say what is wrong with it
    # A key keeps the spelling that it has, which matters in the names of projects.
    key = next((key for key in tree if tidy_keys({key: ""}) == tidy_keys({keys[0]: ""})), keys[0])
    return tree | {key: _with(tree.get(key) or {}, keys[1:], value)}
