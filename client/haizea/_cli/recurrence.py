"""The flags of a recurring reservation."""

import os
import time
from argparse import Namespace
from pathlib import Path
from typing import Any


def take_repeat(fields: dict[str, Any], args: Namespace) -> None:
    """Call it before any time is read, as it makes the rule's zone the local one."""
    given = fields.get("repeat", {})
    repeat = {key.lower(): value for key, value in given.items()} if isinstance(given, dict) else {"rule": given}
    repeat |= {key: value for key, value in (("rule", args.repeat), ("zone", args.zone)) if value}
    if "rule" not in repeat:
        if repeat or args.count:
            raise ValueError("--count and --zone go with --repeat")
        return
    rule = str(repeat["rule"])
    if rule.isalpha() and not args.count:
        raise ValueError(f"--repeat {rule}: say how many times, with --count")
    repeat["rule"] = "FREQ=" * rule.isalpha() + rule + f";COUNT={args.count}" * bool(args.count)
    os.environ["TZ"] = str(repeat.get("zone") or _local_zone())
    repeat["zone"] = os.environ["TZ"]
    time.tzset()
    fields["repeat"] = repeat


def _local_zone() -> str:
    name = os.environ.get("TZ", "").removeprefix(":") or str(Path("/etc/localtime").resolve())
    if (zone := name.rpartition("zoneinfo/")[2]).startswith("/"):
        raise ValueError("your time zone has no name here; give one with --zone, such as Europe/Paris")
    return zone
