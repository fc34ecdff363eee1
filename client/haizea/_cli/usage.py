"""`haizea usage`."""

import sys
from argparse import Namespace
from typing import Any

from haizea._cli.flag_values import moment
from haizea._cli.output import print_json, show_amount
from haizea._client import Client
from haizea._durations import format_duration
from haizea._terminal import print_table
from haizea._times import show_time

_HOURS = ("vm_hours", "cpu_hours", "memory_gib_hours")
_COLUMNS = ("project", "parent", "weight", "share", "used_share", *_HOURS, "charges")


def usage(client: Client, args: Namespace) -> int:
    times = {
        name: text and moment(f"--{name}", text, past=True) for name, text in (("start", args.start), ("end", args.end))
    }
    report = client.call("site.usage", times)
    if args.json:
        print_json(report)
    elif args.csv:
        _print_csv(report["projects"])
    else:
        print(f"From {show_time(report['start'])} to {show_time(report['end'])}")
        _print_tree(report["projects"])
    return 0


def _print_csv(projects: list[dict[str, Any]]) -> None:
    from haizea._csv import write_csv

    quotas = sorted({name for project in projects for name in project["quota"]})
    rows = [[*map(project.get, _COLUMNS), *map(project["quota"].get, quotas)] for project in projects]
    write_csv(sys.stdout, [[*_COLUMNS, *(f"quota_{name}" for name in quotas)], *rows])


def _print_tree(projects: list[dict[str, Any]]) -> None:
    depths = {None: -1}
    rows = [("PROJECT", "SHARE", "USED", "VM-HOURS", "CPU-HOURS", "CHARGES", "QUOTA")]
    for each in projects:
        depth = depths[each["project"]] = depths.get(each.get("parent"), -1) + 1
        rows.append(
            (
                *("  " * depth + each["project"], f"{each['share']:.1%}", f"{each['used_share']:.1%}"),
                *(f"{each['vm_hours']:,.1f}", f"{each['cpu_hours']:,.1f}", f"{each['charges']:,.2f}"),
                ", ".join(f"{name} {_show_limit(name, limit)}" for name, limit in each["quota"].items()),
            )
        )
    print_table(rows if projects else [("No lease ran in that period.",)])


def _show_limit(name: str, limit: Any) -> str:
    return format_duration(limit) if name in ("longest_lease", "book_ahead") else show_amount(name, limit)
