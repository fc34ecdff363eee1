"""Every configuration key, with its check and its default."""

import posixpath
import re
import shlex
from collections import Counter
from functools import partial
from typing import Any, get_args

from haizead.formats import values
from haizead.formats.policies import policy_key
from haizead.formats.projects import check_projects
from haizead.formats.resources import resources
from haizead.formats.users import check_users
from haizead.formats.validation import Check, list_of, quoted, record, suggestion, tidy_keys
from haizead.formats.values import choice, duration, number
from haizead.formats.workloads import options
from haizead.model import hostnames
from haizead.model.actions import Verb

BACKFILLING = ("off", "aggressive", "conservative")
_NO_DEFAULT, _REQUIRED = object(), object()
_RESERVE = {"cpu": 1, "memory": 2048, "disk": 10240}
_rate = number(0.01)
_seconds = duration(least=0)
_count = values.whole_number(1)

Key = tuple[Check, object]  # with its default


def _section(keys: dict[str, Key]) -> Check:
    defaults = {name: default for name, (_, default) in keys.items() if default not in (_NO_DEFAULT, _REQUIRED)}
    required = [name for name, (_, default) in keys.items() if default is _REQUIRED]
    return record({name: check for name, (check, _) in keys.items()}, defaults, required)


def _backfilling(value: object) -> object:
    if values.is_number(value):
        return values.whole_number()(value)
    chosen = values.text(value).strip().lower()
    if chosen in ("no", "false", "none"):
        return "off"
    if chosen not in BACKFILLING:
        raise ValueError(f"{quoted(value)} is not a choice or a number; {suggestion(chosen, BACKFILLING)}")
    return chosen


def _host_resources(value: object) -> object:
    amounts = resources(least=0)(value)
    if missing := [name for name in ("cpu", "memory") if name not in dict(amounts)]:
        raise ValueError(f"a host needs an amount of {' and '.join(missing)}")
    return amounts


def _template(value: object) -> str:
    if (
        not isinstance(value, str)
        or not value.strip()
        or not value.isprintable()
        or re.search("[{}]", value.replace("{name}", ""))
    ):
        raise ValueError(f"must be text in which only {{name}} stands for the host, not {quoted(value)}")
    return value.strip()


def _pool_path(value: object) -> str:
    if not (path := _template(value)).startswith("/"):
        raise ValueError(f"must be an absolute path on the host, not {quoted(value)}")
    return posixpath.normpath(path)


_HOST_GROUP = {"names": values.host_list, "resources": _host_resources}
_REAL_HOST_GROUP = {"names": values.host_list, "resources": resources(least=0), "uri": _template, "pool": _pool_path}


def check_hosts(value: object, real: bool = False) -> Any:
    """What real hosts have can be discovered."""
    group = record(_REAL_HOST_GROUP, required=["names"]) if real else record(_HOST_GROUP, required=_HOST_GROUP)
    groups = list_of(group, longest=100_000)(value)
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


def _for_each_verb(check: Check) -> tuple[Check, object]:
    return record(dict.fromkeys(get_args(Verb), check)), {}


def _catalogue(value: object) -> Any:
    images = list_of(record({"id": values.word, "path": values.path}, required=("id", "path")), longest=10_000)(value)
    name, times = Counter(image["id"] for image in images).most_common(1)[0]
    if times > 1:
        raise ValueError(f"the image {name} is listed {times} times")
    return images


def _command(value: object) -> Any:
    """No shell sees it."""
    return list_of(values.path, longest=1000)(shlex.split(value) if isinstance(value, str) else value)


def _choice_for_real(*usable: str, of: Key) -> Check:
    def check(value: object) -> object:
        if (chosen := of[0](value)) not in usable:
            raise ValueError(f"the libvirt driver takes {' or '.join(usable)}, not {chosen}")
        return chosen

    return check


_DRIVER = choice(["simulated", "libvirt"])
_SIMULATED: dict[str, dict[str, Key]] = {
    "site": {"hosts": (check_hosts, _NO_DEFAULT)},
    "daemon": {
        "listen": (_address, "127.0.0.1:42493"),
        "socket": (values.path, _NO_DEFAULT),
        "tls": (record({"certificate": values.path, "key": values.path}, required=("certificate", "key")), _NO_DEFAULT),
        "state": (values.path, _NO_DEFAULT),
        "retention": (duration(), _NO_DEFAULT),
        "warning": (_seconds, 300),
        "hook": (_command, _NO_DEFAULT),
        "hook_timeout": (duration(most=86400), 30),
    },
    "limits": {
        "vms": (_count, 1_000_000),
        "leases": (_count, 20_000),
        "calls_per_second": (_count, 500),
        "effort": (duration(), 20),
        "waits": (_count, 200),
        "connections": (_count, 900),
        "idle_time": (duration(most=86400), 60),
    },
    "enactment": {
        "driver": (_DRIVER, "simulated"),
        "delays": _for_each_verb(duration(least=0)),
        "failure_rates": _for_each_verb(number(0, 1)),
        "seed": (values.whole_number(), 0),
    },
    "scheduling": {
        "backfilling": (_backfilling, "aggressive"),
        "backfill_order": (choice(["arrival", "shortest"]), "arrival"),
        "preemption": (choice(["none", "reservations"]), "reservations"),
        "suspension": (choice(["none", "serial-only", "all"]), "all"),
        "migration": (choice(["none", "free", "memory", "memory+disk"]), "memory"),
        "suspend_rate": (_rate, 32),
        "resume_rate": (_rate, 32),
        "exclusion": (choice(["local", "global"]), "local"),
        "threshold_factor": (number(0, 1_000_000), 1),
        "suspend_time": (_seconds, _NO_DEFAULT),
        "resume_time": (_seconds, _NO_DEFAULT),
        "threshold": (_seconds, _NO_DEFAULT),
        "boot_time": (_seconds, 0),
        "shutdown_time": (_seconds, 0),
        "command_time": (_seconds, 0),
        "safety_margin": (number(0, 1000), 0),
        "save_space": (number(0, 1000), _NO_DEFAULT),
        "io_overbooking": (number(1, 1000), 1),
        "half_life": (duration(), 7 * 86400),
        "runtime_overhead": (number(0, 1000), 0),
        "slack_threshold": (number(), 2),
        "admission": policy_key("admission"),
        "queue_order": policy_key("queue_order"),
        "host_selection": policy_key("host_selection"),
        "victim_selection": policy_key("victim_selection"),
    },
    "images": {
        "staging": (choice(["none", "unicast", "multicast"]), "none"),
        "bandwidth": (_rate, 100),
        "cache": (values.size(least=0), 0),
        "transfer_time": (duration(), _NO_DEFAULT),
        "catalogue": (_catalogue, _NO_DEFAULT),
    },
    "pricing": {"policy": policy_key("pricing"), "rate": (number(0, 10**9), 0)},
    "workload": {name: (check, _NO_DEFAULT) for name, check in options.KEYS.items()},
    "auction": {"ranking": policy_key("ranking"), "round": (duration(), 300)},
}
_REAL: dict[str, dict[str, Key]] = _SIMULATED | {
    "site": {"hosts": (partial(check_hosts, real=True), _REQUIRED)},
    "enactment": {
        "driver": (_DRIVER, "libvirt"),
        "trust_local_users": (values.boolean, False),
        "uri": (_template, "qemu+ssh://{name}/system"),
        "pool": (_pool_path, "/var/lib/libvirt/images/haizea"),
        "template": (values.path, _NO_DEFAULT),
        "reserve": (record({"cpu": number(), "memory": values.size(0), "disk": values.size(0)}, _RESERVE), {}),
        "timeout": (duration(most=3600), 20),
        "lost_after": (_seconds, 120),
        "poll_interval": (duration(most=3600), 5),
    },
    "scheduling": _SIMULATED["scheduling"]
    | {
        "migration": (_choice_for_real("none", "memory+disk", of=_SIMULATED["scheduling"]["migration"]), "memory+disk"),
        "boot_time": (_seconds, 60),
        "shutdown_time": (_seconds, 30),
        "command_time": (_seconds, 2),
        "safety_margin": (number(0, 1000), 25),
        "save_space": (number(0, 1000), 2),
    },
    "images": _SIMULATED["images"]
    | {
        "staging": (_choice_for_real("unicast", of=_SIMULATED["images"]["staging"]), "unicast"),
        "cache": (values.size(least=0), 10240),
        "catalogue": (_catalogue, _REQUIRED),
    },
}


def check_configuration(tree: object) -> Any:
    """The keys and their defaults depend on the driver."""
    enactment = tidy_keys(tree).get("enactment")
    driver = tidy_keys(enactment).get("driver") if isinstance(enactment, dict) else None
    sections = _REAL if str(driver).strip().lower() == "libvirt" else _SIMULATED

    def place_of(key: str) -> str | None:
        return next((f"{name}.{key}" for name, keys in sections.items() if key in keys), None)

    checks = {name: _section(keys) for name, keys in sections.items()} | {
        "projects": check_projects,
        "users": check_users,
    }
    return record(checks, defaults={name: {} for name in checks}, misplaced=place_of)(tree)
