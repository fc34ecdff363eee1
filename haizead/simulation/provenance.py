"""What a run's results were made from."""

import hashlib
import inspect
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import haizead
from haizea import common
from haizead.config.configuration import Config

_PLAIN = bool, int, float, str


class Provenance:
    """It is made before the run, when the inputs are as they were read and the policies have learnt nothing."""

    def __init__(self, config: Config, paths: Iterable[Path]) -> None:
        self._seed, self._classes, options = config.simulated().seed, config.own_policies(), config.workload
        self._policies = {role: _policy_view(kind) for role, kind in self._classes.items()}
        for role, policy in config.policy_objects.items():
            plain = {name: each for name, each in getattr(policy, "__dict__", {}).items() if type(each) in _PLAIN}
            self._policies[role]["attributes"] = {name: repr(each) for name, each in plain.items()}
        given = *paths, config.path, options.annotations, options.images, *self._modules()
        self._hashes = {path.absolute(): sha256_of(path) for path in given if path}

    def view(self) -> dict[str, Any]:
        """With the modules that the policies have imported as they ran."""
        hashes = self._hashes | {path: sha256_of(path) for path in self._modules() if path not in self._hashes}
        inputs = [{"path": str(path), "sha256": digest} for path, digest in hashes.items()]
        return {"version": common.VERSION, "seed": self._seed, "inputs": inputs, "policies": self._policies}

    def _modules(self) -> list[Path]:
        """The policies' own, and any others that are no library's."""
        own = [sys.modules[name] for kind in self._classes.values() if (name := kind.__module__) in sys.modules]
        others = _files_of([*sys.modules.values()]) if self._classes else []
        return [*_files_of(own), *filter(_is_own, others)]


def sha256_of(path: Path) -> str | None:
    """None for what cannot be read again, such as a pipe."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _policy_view(kind: type) -> dict[str, Any]:
    source = None
    with suppress(OSError, TypeError):  # a class that was typed at a prompt has none
        source = inspect.getsource(kind if kind.__module__ == "__main__" else sys.modules[kind.__module__])
    return {"use": f"{kind.__module__}:{kind.__name__}", "source": source or _source_of_methods(kind)}


def _source_of_methods(kind: type) -> str | None:
    """A notebook keeps those, though not the class's own."""
    with suppress(OSError):
        return "\n".join(map(inspect.getsource, filter(inspect.isfunction, vars(kind).values())))
    return None


def _files_of(modules: Iterable[object]) -> list[Path]:
    return sorted(
        Path(name) for each in modules if isinstance(name := getattr(each, "__dict__", {}).get("__file__"), str)
    )


def _is_own(path: Path) -> bool:
    import site
    import sysconfig

    libraries = [
        sysconfig.get_path("stdlib"),
        sysconfig.get_path("scripts"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    ]
    client = str(Path(common.__file__).parents[1])
    return not any(map(path.is_relative_to, (*libraries, client, *haizead.__path__)))
