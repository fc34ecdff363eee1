"""A sweep's runs, from one of the original's multi-configuration files."""

from itertools import product
from os.path import expanduser
from pathlib import Path

from haizead.config.grid import MOST_RUNS, SweepRun
from haizead.config.original_ini import find_file, read_sections
from haizead.formats.errors import InputError
from haizead.formats.validation import validate
from haizead.formats.values import boolean

_KINDS = {"trace": "tracefile", "injection": "injectionfile", "annotation": "annotationfile"}


def read_multi(path: Path) -> tuple[list[SweepRun], Path | None]:
    """Returns the runs, and the directory for their results."""
    sections = read_sections(path)
    del sections["DEFAULT"]
    if "tracefiles" not in (multi := sections.pop("multi", {})):
        raise InputError(f"{path}: [multi] tracefiles: is required")
    profiles: dict[str, dict[str, dict[str, str]]] = {}
    for name, options in sections.items():
        owner, _, section = name.partition(":")
        profiles.setdefault(owner, {})[section] = options
    common, runs = profiles.pop("common", {}), []
    for profile, *files in product(profiles or ["common"], *(_files(path, multi, kind) for kind in _KINDS)):
        named = {option: str(file) for option, file in zip(_KINDS.values(), files, strict=True) if file}
        layers = common, profiles.get(str(profile), {}), {"tracefile": named}
        names = dict.fromkeys(section for layer in layers for section in layer if section)
        lines = [
            line
            for name in names
            for options in [{key: value for layer in layers for key, value in layer.get(name, {}).items()}]
            for line in [f"[{name}]", *(f"{key}: {_pinned(path, value)}" for key, value in options.items())]
        ]
        labels = {"profile": str(profile)} | {kind: Path(named.get(key, "")).name for kind, key in _KINDS.items()}
        sites = [line.partition(": file:")[2] for line in lines if ": file:" in line]
        runs.append(SweepRun(labels, [], list(map(Path, [*named.values(), *sites])), "\n".join(lines) + "\n"))
        if len(runs) > MOST_RUNS:
            raise InputError(f"{path}: a sweep has at most {MOST_RUNS:,} runs")
    return runs, Path(expanduser(multi["datadir"])) if "datadir" in multi else None


def _files(path: Path, multi: dict[str, str], kind: str) -> list[Path | None]:
    folder = find_file(multi.get(f"{kind}dir", "."), path).absolute()
    files: list[Path | None] = [folder / name for name in multi.get(f"{kind}files", "").split() if name != "None"]
    skip = validate(boolean, multi.get(f"skip-no-{kind}", kind == "trace"), f"{path}: [multi] skip-no-{kind}")
    return files if files and skip else [*files, None]


def _pinned(path: Path, value: str) -> str:
    """So that it means the same in another directory."""
    value = f"file:{find_file(value[5:].strip(), path).absolute()}" if value.startswith("file:") else value
    return " ".join(value.replace("%", "%%").splitlines())
