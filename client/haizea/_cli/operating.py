"""`haizea drain` and `enable`."""

from argparse import ArgumentParser, Namespace

from haizea._cli.flags import moment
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


def add_host_argument(parser: ArgumentParser) -> None:
    parser.add_argument("host", help="its name")


def add_drain_arguments(parser: ArgumentParser) -> None:
    add_host_argument(parser)
    parser.add_argument("--start", metavar="TIME", help="(default: now)")
    parser.add_argument("--end", metavar="TIME", help="(default: until 'haizea enable')")
    parser.add_argument("--dry-run", action="store_true", help="say who would be moved or hurt, and change nothing")


def drain(client: Client, args: Namespace) -> int:
    start = args.start and moment("--start", args.start)
    end = args.end and moment("--end", args.end, after=start)
    host = client.drain(args.host, start=start, end=end, dry_run=args.dry_run)
    if args.json:
        print_json(host)
        return 0
    print(f"If {host['name']} is drained:" if args.dry_run else f"{host['name']} is {show_drain(host)}.")
    rows = [(f"lease {each['id']}", _EFFECTS.get(each["effect"], each["effect"])) for each in host["leases"]]
    print_table(rows or [("no lease is affected",)], "  ")
    return 0


def enable(client: Client, args: Namespace) -> int:
    host = client.enable(args.host)
    if args.json:
        print_json(host)
    else:
        print(f"{host['name']} is {host['state']}.")
    return 0
