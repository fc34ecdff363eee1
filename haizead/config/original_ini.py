"""The INI configuration of the original Haizea, translated into ours."""

import configparser
import re
from collections.abc import Mapping
from os.path import expanduser
from pathlib import Path
from typing import Any, NamedTuple

from haizea.common.spelling import nearest
from haizead.formats import values
from haizead.formats.errors import InputError
from haizead.formats.hosts import HostEntry
from haizead.formats.lines import numbered_lines
from haizead.formats.validation import Check, quoted, validate
from haizead.model.resources import in_user_units
from haizead.workloads.lwf import IMPLIED_AMOUNT, IMPLIED_RESOURCES, numbered_hosts, read_site
from haizead.workloads.reading import format_by_name

_seconds = values.whole_number(0, values.LONGEST_DURATION_S)
_PREEMPTION = {
    "no-preemption": "none",
    "ar-preempts-everything": "reservations",
    "ar-preempts-be": "reservations",
    "deadline": "reservations",
}
_ADMISSION = {"accept-all": "accept-all", "no-ars": "no-reservations"}
_HOSTS = {"greedy": "greedy", "no-policy": "first"}
_PRICING = {"free": "free", "constant": "fair", "random": "random", "maximum": "maximum", "adaptive": "adaptive"}
_MIGRATION = {"no": "none", "yes": "memory", "yes-notransfer": "free"}
# Options that need only a new name: (section, option) to (section, key, check).
_RENAMED: dict[tuple[str, str], tuple[str, str, Check]] = {
    ("scheduling", "suspension"): ("scheduling", "suspension", values.choice(["none", "serial-only", "all"])),
    ("scheduling", "suspend-rate"): ("scheduling", "suspend_rate", values.number(0.01)),
    ("scheduling", "resume-rate"): ("scheduling", "resume_rate", values.number(0.01)),
    ("scheduling", "suspendresume-exclusion"): ("scheduling", "exclusion", values.choice(["local", "global"])),
    ("scheduling", "scheduling-threshold-factor"): ("scheduling", "threshold_factor", values.number()),
    ("scheduling", "force-scheduling-threshold"): ("scheduling", "threshold", _seconds),
    ("scheduling", "override-suspend-time"): ("scheduling", "suspend_time", _seconds),
    ("scheduling", "override-resume-time"): ("scheduling", "resume_time", _seconds),
    ("scheduling", "shutdown-time"): ("scheduling", "shutdown_time", _seconds),
    ("scheduling", "enactment-overhead"): ("scheduling", "command_time", _seconds),
    ("simulation", "imagetransfer-bandwidth"): ("images", "bandwidth", values.number(0.01)),
    ("deploy-imagetransfer", "force-imagetransfer-time"): ("images", "transfer_time", values.duration()),
}


class Launch(NamedTuple):
    """What only `haizea -c` goes by."""

    is_simulation: bool
    log: Path | None
    results: Path | None


class Translation(NamedTuple):
    tree: dict[str, Any]
    unused: list[str]  # options that have no effect here
    launch: Launch
    files: list[Path]  # that it names


def translate_ini(path: Path) -> Translation:
    options = _Options(path)
    if options.take("general", "mode", values.choice(["simulated", "opennebula"])) == "opennebula":
        raise InputError(f"{path}: [general] mode: there is no OpenNebula driver; real hosts are driven with libvirt")
    tree: dict[str, Any] = {"scheduling": {}, "images": {}}
    for (section, option), (our_section, key, check) in _RENAMED.items():
        tree[our_section][key] = options.take(section, option, check)
    _translate_scheduling(options, tree["scheduling"])
    tree["pricing"], tree["workload"] = _pricing(options), _workload(options)
    if options.take("general", "lease-preparation", values.choice(["unmanaged", "imagetransfer"])) == "imagetransfer":
        tree["images"] |= _staging(options)
        if tree["scheduling"]["migration"] == "memory":
            tree["scheduling"]["migration"] = "memory+disk"
    is_simulation = options.take("simulation", "clock", values.choice(["real", "simulated"])) == "simulated"
    if hosts := options.take("simulation", "resources", options.site):
        # A simulation adds those that its workload asks for.
        implied = {} if is_simulation else dict.fromkeys(IMPLIED_RESOURCES, IMPLIED_AMOUNT)
        tree["site"] = {"hosts": [{"names": each.names, "resources": in_user_units(each.resources)} for each in hosts]}
        for group in tree["site"]["hosts"]:
            group["resources"] = implied | group["resources"]
    log, data = (options.take(*key, _home_path) for key in (("general", "logfile"), ("accounting", "datafile")))
    launch = Launch(is_simulation, log, data and data.with_name(data.stem if data.suffix else f"{data.name}.results"))
    given = {name: {key: value for key, value in keys.items() if value is not None} for name, keys in tree.items()}
    return Translation({name: keys for name, keys in given.items() if keys}, options.unused(), launch, options.files)


def _home_path(name: str) -> Path:
    if not (path := Path(expanduser(name))).name:
        raise ValueError(f"must name a file, not {quoted(name)}")
    return path


def _workload(options: "_Options") -> dict[str, object]:
    def file(option: str) -> Any:
        return options.take("tracefile", option, lambda name: str(options.file(name).absolute()))

    memory = options.take("tracefile", "override-memory", values.whole_number(-1), -1)
    files = list(filter(None, map(file, ("tracefile", "injectionfile"))))
    return {
        "files": files or None,
        "format": None if all(format_by_name(Path(name)) for name in files) else "lwf",
        "annotations": file("annotationfile"),
        "images": file("imagefile"),
        "memory": memory if memory > 0 else None,
    }


def _translate_scheduling(options: "_Options", scheduling: dict[str, Any]) -> None:
    scheduling["preemption"] = options.take("scheduling", "policy-preemption", _one_of(_PREEMPTION), "none")
    scheduling["migration"] = options.take("scheduling", "migration", _one_of(_MIGRATION), "none")
    scheduling["admission"] = options.take("scheduling", "policy-admission", _one_of(_ADMISSION))
    scheduling["host_selection"] = options.take("scheduling", "policy-host-selection", _one_of(_HOSTS), "greedy")
    options.take("scheduling", "mapper", values.choice(["greedy", "deadline"]))  # we take deadlines under either
    kinds = values.choice(["off", "aggressive", "conservative", "intermediate"])
    scheduling["backfilling"] = options.take("scheduling", "backfilling", kinds, "off")
    if scheduling["backfilling"] == "intermediate":
        scheduling["backfilling"] = options.require("scheduling", "backfilling-reservations", values.whole_number())
    if options.take("tracefile", "add-overhead", values.choice(["none", "all", "besteffort"]), "none") != "none":
        scheduling["runtime_overhead"] = options.take("tracefile", "runtime-slowdown-overhead", values.number())
        scheduling["boot_time"] = options.take("tracefile", "bootshutdown-overhead", _seconds)


def _pricing(options: "_Options") -> dict[str, object]:
    policy = options.take("scheduling", "policy-pricing", _one_of(_PRICING), "free")
    if policy != "random":
        return {
            "policy": policy,
            "rate": None if policy == "free" else options.require("pricing", "rate", values.number()),
        }
    least, most = (options.require("pricing", name, values.number()) for name in ("min-rate", "max-rate"))
    seed = options.take("pricing", "seed", values.whole_number(), 0)
    return {"policy": {"use": policy, "options": {"least": least, "most": most, "seed": seed}}, "rate": 1}


def _staging(options: "_Options") -> dict[str, object]:
    section = "deploy-imagetransfer"
    images = {"staging": options.require(section, "transfer-mechanism", values.choice(["unicast", "multicast"]))}
    if options.take(section, "diskimage-reuse", values.choice(["none", "image-caches"])) == "image-caches":
        size = options.take(section, "diskimage-cache-size", values.whole_number(-1), -1)
        images["cache"] = values.LARGEST if size < 0 else size
    return images


def _one_of(meanings: Mapping[str, str]) -> Check:
    return lambda value: meanings[values.choice(meanings)(value)]


def read_sections(path: Path) -> dict[str, dict[str, str]]:
    """The options that have a value."""
    parser = configparser.ConfigParser(inline_comment_prefixes=(";", "#"), strict=False)
    try:
        parser.read_file((line for _, line in numbered_lines(path, errors="replace")), path.name)
        return {
            name.strip(): {option: value.strip("\"'") for option, value in section.items() if value}
            for name, section in parser.items()
        }
    except configparser.InterpolationError as error:
        raise InputError(
            f"{path}: [{error.section}] {error.option}: write %% for %, or %(name)s for an option"
        ) from None
    except configparser.Error as error:
        raise InputError(f"{path}: not an INI file: {' '.join(str(error).split())[:300]}") from None


def find_file(name: str, named_in: Path) -> Path:
    """The original looks in the working directory; beside the configuration is where people keep them."""
    path = Path(expanduser(name))
    return path if path.exists() and name != "." else named_in.parent / path


class _Options:
    """Hands each option out once, so that those left over can be named."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._asked_for: set[str] = set()
        self.files: list[Path] = []
        sections = read_sections(path)
        if "multi" in sections:
            raise InputError(f"{path}: a multi-configuration file is for 'haizead sweep'")
        self._shared = set(sections.pop(configparser.DEFAULTSECT, ()))
        self._left = {
            (name.lower(), option): value for name, each in sections.items() for option, value in each.items()
        }

    def take(self, section: str, option: str, check: Check, default: object = None) -> Any:
        self._asked_for.add(option)
        value = self._left.pop((section, option), None)
        return default if value is None else validate(check, value, f"{self._path}: [{section}] {option}")

    def require(self, section: str, option: str, check: Check) -> Any:
        if (section, option) not in self._left:
            raise InputError(f"{self._path}: [{section}] {option}: is required")
        return self.take(section, option, check)

    def unused(self) -> list[str]:
        names = []
        for section, option in (key for key in self._left if key[1] not in self._shared):
            meant = nearest(option, self._asked_for - {option})
            names.append(f"[{section}] {option} (did you mean {meant}?)" if meant else f"[{section}] {option}")
        return names

    def file(self, name: str) -> Path:
        self.files.append(path := find_file(name, self._path))
        return path

    def site(self, text: str) -> tuple[HostEntry, ...]:
        if text.lower() == "in-tracefile":
            return ()
        if text.lower().startswith("file:"):
            return read_site(self.file(text[5:].strip()))
        count, *pairs = re.split(r"[\s,]+", ":".join(map(str.strip, text.split(":"))))
        if not pairs or not all(":" in pair for pair in pairs):
            raise ValueError(f"must be in-tracefile, file:PATH or like '4 CPU:100,Memory:1024', not {quoted(text)}")
        return numbered_hosts([(count, dict(pair.partition(":")[::2] for pair in pairs))])
