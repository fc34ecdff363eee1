"""`haizea calendar`."""

import shutil
import sys
from argparse import Namespace
from bisect import bisect_left, bisect_right
from datetime import MAXYEAR, UTC, datetime, timedelta
from itertools import groupby, pairwise
from math import ceil
from typing import Any

from haizea._cli.flag_values import moment
from haizea._cli.output import print_json
from haizea._client import Client
from haizea.common.durations import format_duration
from haizea.common.terminal import print_table
from haizea.common.times import show_time

MOST_ROWS = 64
TICK_EVERY = 12  # columns

# Where bars share a cell, the later of these shows.
_MARKS = {"other": "~", "best-effort": "b", "deadline": "d", "immediate": "I", "reservation": "R", "out": "x"}
_LEGEND = "R reservation  I immediate  b best-effort  d deadline  ~ overhead  x out of use"
_LEVELS = " ▁▂▃▄▅▆▇█"


def calendar(client: Client, args: Namespace) -> int:
    period = {"start": moment("--start", args.start)} if args.start else {}
    if args.end:
        period["end"] = moment("--end", args.end, after=period.get("start"))
    elif args.ical:
        start = datetime.now(UTC) if period.get("start", "now") == "now" else datetime.fromisoformat(period["start"])
        if start.year >= MAXYEAR - 1:
            raise ValueError(f"--start: {args.start!r} is too far away")
        period["end"] = (start + timedelta(days=366)).isoformat()
    plan = client.call("site.calendar", period)
    if args.json:
        print_json(plan)
    elif args.ical:
        from haizea._cli.ical import as_icalendar

        sys.stdout.buffer.write(as_icalendar(plan, client.maintenance()))
    else:
        _draw(plan)
    if plan["is_cut"]:
        print(
            f"haizea: only the first {len(plan['leases']):,} leases are shown; ask for a shorter period",
            file=sys.stderr,
        )
    return 0


def _draw(plan: dict[str, Any]) -> None:
    hosts, (start, end) = (
        plan["hosts"],
        (int(datetime.fromisoformat(plan[name]).timestamp()) for name in ("start", "end")),
    )
    margin = max(10, 2 * max(map(len, hosts)) + 3)
    width = max(2 * TICK_EVERY, shutil.get_terminal_size().columns - margin - 1)
    step = ceil((end - start) / width)
    edges = [*range(start, end, step), end]
    print(f"{show_time(plan['start'])} to {show_time(plan['end'])}; a column is {format_duration(step)}.\n")
    spelling = "%H:%M:%S" if step < 5 else "%a %H:%M" if end - start <= 7 * 86400 else "%b %d"
    ticks = (f"|{datetime.fromtimestamp(time).strftime(spelling)}" for time in edges[:-TICK_EVERY:TICK_EVERY])
    print(" " * margin + "".join(tick.ljust(TICK_EVERY) for tick in ticks).rstrip())
    band = plan["band"]
    per_row = band * ceil(len(hosts) / band / MOST_ROWS)
    for line, alike in groupby(enumerate(_rows(plan["bars"], edges, len(hosts), per_row)), key=lambda row: row[1]):
        rows = [row for row, _ in alike]
        first, last = hosts[rows[0] * per_row], hosts[min(len(hosts), (rows[-1] + 1) * per_row) - 1]
        print((first if first == last else f"{first}..{last}").ljust(margin) + line)
    least = _least_free(plan["free"], edges)
    levels = "".join(_LEVELS[ceil(8 * cores / (max(least) or 1))] for cores in least)
    print(f"{'free':<{margin}}{levels}\n\n{_LEGEND}\nFree: {min(least):g} to {max(least):g} cores.")
    if queue := plan["queue"]:
        print()
        found = [(each["id"], each["name"], each["vms"], show_time(each.get("expected_start"))) for each in queue[:10]]
        print_table([("QUEUED", "NAME", "VMS", "EXPECTED START"), *found])
        if len(queue) > len(found):
            print("and more: see 'haizea queue'")


def _rows(bars: list[list[Any]], edges: list[int], hosts: int, per_row: int) -> list[str]:
    cells = [["."] * (len(edges) - 1) for _ in range(0, hosts, per_row)]
    order = {what: place for place, what in enumerate(_MARKS)}
    for _, what, start, end, top, bottom in sorted(bars, key=lambda bar: order.get(bar[1], 0)):
        first, stop = max(0, bisect_right(edges, start) - 1), min(len(edges) - 1, bisect_left(edges, end))
        for row in cells[int(top / per_row) : ceil(bottom / per_row)]:
            row[first:stop] = _MARKS.get(what, _MARKS["other"]) * (stop - first)
    return list(map("".join, cells))


def _least_free(free: list[list[float]], edges: list[int]) -> list[float]:
    times = [time for time, _ in free]
    spans = ((bisect_right(times, start) - 1, bisect_left(times, end)) for start, end in pairwise(edges))
    return [min(cores for _, cores in free[first:stop]) for first, stop in spans]
