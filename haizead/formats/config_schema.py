"""Every configuration key, with its check and its default."""

import re
from collections import Counter
from typing import Any, get_args

from haizead.formats import values
from haizead.formats.resources import resources
from haizead.formats.validation import Check, list_of, quoted, record, suggestion, validate
from haizead.formats.values import choice, duration, number, only
from haizead.model import hostnames
from haizead.model.actions import Verb

BACKFILLING = ("off", "aggressive", "conservative")
_NO_DEFAULT = None
_rate = number(0.01)


def _section(**keys: tuple[Check, object]) -> Check:
    defaults = {name: default for name, (_, default) in keys.items() if default is not _NO_DEFAULT}
    return record({name: check for name, (check, _) in keys.items()}, defaults)


def _fixed(default: object, check: Check) -> tuple[Check, object]:
    return only(default, check), default


def _backfilling(value: object) -> object:
    if values.is_number(value):
        return values.whole_number()(value)
    chosen = values.text(value).strip().lower()
    if chosen in ("no", "false", "none"):
        return "off"
    if chosen not in BACKFILLING:
        raise ValueError(f"{quoted(value)} is not a choice or a number; {suggestion(chosen, BACKFILLING)}")
    return chosen


def _host_list(value: object) -> str:
    names = ",".join(map(values.word, value)) if isinstance(value, list) else value
    if not isinstance(names, str):
        raise ValueError(f"must be a host list such as node[1-4], not {quoted(value)}")
    hostnames.expand(names)
    return names


def _host_resources(value: object) -> object:
    amounts = resources(least=0)(value)
    if missing := [name for name in ("cpu", "memory") if name not in dict(amounts)]:
        raise ValueError(f"a host needs an amount of {' and '.join(missing)}")
    return amounts


_host_groups = list_of(
    record({"names": _host_list, "resources": _host_resources}, required=("names", "resources")), longest=100_000
)


def check_hosts(value: object) -> Any:
    groups = _host_groups(value)
    counts: Counter[str] = Counter()
    for group in groups:
        counts.update(hostnames.expand(group["names"]))
        if len(counts) > hostnames.MAX_HOSTS:
            raise ValueError(f"a site has at most {hostnames.MAX_HOSTS:,} hosts")
    name, times = counts.most_common(1)[0]
    if times > 1:
        raise ValueError(f"the host {name} is listed {times} times")
    return groups


def _address(value: object) -> str:
    match = re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[^:\s]+):([0-9]{1,5})", values.text(value).strip())
    if not match or int(match[2]) > 65535:
        raise ValueError(f"must be HOST:PORT, such as 127.0.0.1:42493, not {quoted(value)}")
    return match[0]


def _path(value: object) -> str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise ValueError(f"must be the path of a directory, not {quoted(value)}")
    return value


def _for_each_verb(check: Check) -> tuple[Check, object]:
    return record(dict.fromkeys(get_args(Verb), check)), {}


def _section_of(key: str) -> str | None:
    sections = (name for name, section in validate(CONFIGURATION, {}).items() if key in section)
    return next((f"{name}.{key}" for name in sections), None)


_SECTIONS = {
    "site": _section(hosts=(check_hosts, _NO_DEFAULT)),
    "daemon": _section(listen=(_address, "127.0.0.1:42493"), state=(_path, _NO_DEFAULT)),
    "enactment": _section(
        driver=(choice(["simulated"], unsupported=["libvirt"]), "simulated"),
        delays=_for_each_verb(duration(least=0)),
        failure_rates=_for_each_verb(number(0, 1)),
        seed=(values.whole_number(), 0),
    ),
    "scheduling": _section(
        backfilling=(_backfilling, "aggressive"),
        backfill_order=(choice(["arrival", "shortest"]), "arrival"),
        preemption=(choice(["none", "reservations"]), "reservations"),
        suspension=(choice(["none", "serial-only", "all"]), "all"),
        migration=(choice(["none", "free", "memory", "memory+disk"]), "memory"),
        suspend_rate=(_rate, 32),
        resume_rate=(_rate, 32),
        exclusion=(choice(["local", "global"]), "local"),
        threshold_factor=(number(0, 1_000_000), 1),
        suspend_time=(duration(least=0), _NO_DEFAULT),
        resume_time=(duration(least=0), _NO_DEFAULT),
        threshold=(duration(least=0), _NO_DEFAULT),
        boot_time=(duration(least=0), 0),
        shutdown_time=(duration(least=0), 0),
        command_time=(duration(least=0), 0),
        safety_margin=(number(0, 1000), 0),
        save_space=(number(0, 1000), _NO_DEFAULT),
        io_overbooking=_fixed(1, number()),
        runtime_overhead=(number(0, 1000), 0),
        host_selection=(choice(["tight"], unsupported=["first", "greedy", "locality"]), "tight"),
        queue_order=(choice(["fifo"], unsupported=["fair", "drf", "packing", "auction"]), "fifo"),
    ),
    "images": _section(
        staging=(choice(["none", "unicast", "multicast"]), "none"),
        bandwidth=(_rate, 100),
        cache=(values.size(least=0), 0),
        transfer_time=(duration(), _NO_DEFAULT),
    ),
    "pricing": _section(
        policy=(choice(["free"], unsupported=["fair", "random", "maximum", "adaptive"]), "free"),
        rate=_fixed(0, number()),
    ),
    "auction": _section(ranking=_fixed("lookahead", values.text), round=_fixed(300, duration())),
    "projects": only({}, lambda value: value),
}

CONFIGURATION = record(_SECTIONS, defaults={name: {} for name in _SECTIONS}, misplaced=_section_of)
