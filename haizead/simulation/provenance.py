"""What a run's results were made from."""

import hashlib
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import haizea
import haizead
from haizead.config.configuration import Config


def provenance_of(config: Config, paths: Iterable[Path]) -> dict[str, Any]:
    """Call it once the policies are loaded. They may have imported other modules of their author's."""
    own = config.own_policies()
    modules = [sys.modules[name] for kind in own.values() if (name := kind.__module__) in sys.modules]
    files = [*_files_of(modules), *(path for path in _files_of([*sys.modules.values()] * bool(own)) if _is_own(path))]
    options = config.workload
    inputs = dict.fromkeys(
        each.absolute() for each in (*paths, config.path, options.annotations, options.images, *files) if each
    )
    return {
        "version": haizea.__version__,
        "seed": config.simulated().seed,
        "inputs": [{"path": str(path), "sha256": sha256_of(path)} for path in inputs],
        "policies": {key: _policy_view(kind) for key, kind in own.items()},
    }


def sha256_of(path: Path) -> str | None:
    """None for what cannot be read again, such as a pipe."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _policy_view(kind: type) -> dict[str, str | None]:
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
    return sorted(Path(name) for each in modules if isinstance(name := vars(each).get("__file__"), str))


def _is_own(path: Path) -> bool:
    libraries = [
        sysconfig.get_path("stdlib"),
        sysconfig.get_path("scripts"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    ]
    return not any(map(path.is_relative_to, (*libraries, *haizea.__path__, *haizead.__path__)))
