"""`haizea drain` and `enable`."""

from argparse import Namespace

from haizea._cli.flag_values import moment
from haizea._cli.output import print_json, show_drain
from haizea._client import Client
from haizea._terminal import print_table

_EFFECTS = {
    "moved": "moves to other hosts",
    "late": "moves to other hosts, and starts late",
    "at risk": "has no other hosts, and fails at its start unless room returns",
    "suspended": "is suspended, and resumes where there is room",
    "requeued": "goes back to the queue",
    "stays": "stays there until it ends",
    "lies suspended": "lies suspended there until it can move or the host is back",
}
_EFFECTS_ON_DISKS = {
    "moved": "move to other hosts",
    "moved later": "move later, when they are free",
    "no room": "stay there, as no other host has room for them",
}


def drain(client: Client, args: Namespace) -> int:
    start = args.start and moment("--start", args.start)
    end = args.end and moment("--end", args.end, after=start)
    host = client.drain(args.host, start=start, end=end, dry_run=args.dry_run)
    if args.json:
        print_json(host)
        return 0
    print(f"If {host['name']} is drained:" if args.dry_run else f"{host['name']} is {show_drain(host)}.")
    rows = [(f"lease {each['id']}", _EFFECTS.get(each["effect"], each["effect"])) for each in host["leases"]]
    for disks in host.get("disks", ()):
        rows.append((f"disks {disks['name']} of {disks['project']}", _EFFECTS_ON_DISKS.get(disks["effect"], "")))
    print_table(rows or [("no lease is affected",)], "  ")
    return 0


def enable(client: Client, args: Namespace) -> int:
    host = client.enable(args.host)
    if args.json:
        print_json(host)
    else:
        print(f"{host['name']} is {host['state']}.")
    return 0
