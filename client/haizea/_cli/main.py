"""Reads the command line, runs one command, and turns errors into messages and exit statuses."""

import os
import signal
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from io import TextIOWrapper
from typing import NamedTuple

from haizea import __version__
from haizea._cli import asking, calendar, changing, events, looking, one_lease, operating, usage
from haizea._client import DEFAULT_SERVER, Client
from haizea._errors import Fault, FaultCode, Unreachable
from haizea._terminal import printable

_ORIGINAL_FLAGS = ("-c", "--conf", "-f", "--fg", "--stop", "-D", "--debug")  # with which it runs the daemon


class Command(NamedTuple):
    summary: str
    run: Callable[[Client, Namespace], int]
    add_arguments: Callable[[ArgumentParser], None] | None
    examples: str


COMMANDS = {
    "request": Command(
        "ask for a lease",
        asking.request,
        asking.add_request_arguments,
        """haizea request --vms 4 --duration 2h                      whenever there is room
haizea request --duration 30m --start now                 right now, or not at all
haizea request --vms 2 --duration 1h --start 'tomorrow 9am' --cpu 4 --memory 8GiB
haizea request --duration 6h --deadline 'monday 8am' --bid 20
haizea request --vms 20 --duration 2h --start 'tuesday 9am' --repeat weekly --count 12
haizea request lease.yaml --dry-run

times, in your zone:
now, +2h, 14:00 (the next one), 'tomorrow 9am', 'friday noon', '2027-01-05 09:00', 2027-01-05T09:00Z""",
    ),
    "list": Command(
        "list leases", looking.list_leases, looking.add_list_arguments, "haizea list\nhaizea list --state done --json"
    ),
    "show": Command(
        "show a lease, its timeline and its history", one_lease.show, one_lease.add_id_argument, "haizea show 7"
    ),
    "extend": Command(
        "lengthen, shorten, move or resize a lease",
        changing.extend,
        changing.add_extend_arguments,
        """haizea extend 7 30m
haizea extend 7 2h --max         or as much of that as fits
haizea extend 7 --duration 25m   shorter
haizea extend 7 --start 'friday 9am' --vms 6""",
    ),
    "release": Command(
        "end a running lease early, as done", changing.release, one_lease.add_id_argument, "haizea release 7"
    ),
    "cancel": Command(
        "cancel a lease, stopping its VMs",
        changing.cancel,
        changing.add_cancel_arguments,
        "haizea cancel 7\nhaizea cancel 7 --series",
    ),
    "events": Command(
        "show what has happened",
        events.events,
        events.add_arguments,
        "haizea events\nhaizea events --follow --lease 7 --json",
    ),
    "wait": Command(
        "wait for a lease to reach a state",
        one_lease.wait,
        one_lease.add_wait_arguments,
        "haizea wait 7\nhaizea wait 7 --state active --timeout 10m && ./experiment",
    ),
    "queue": Command("list the waiting leases, with why and until when", looking.queue, None, "haizea queue"),
    "calendar": Command(
        "draw the hosts over time, or export your leases to a calendar program",
        calendar.calendar,
        calendar.add_arguments,
        "haizea calendar\nhaizea calendar --start 'mon 8am' --end 'sat 8am'\nhaizea calendar --ical > leases.ics",
    ),
    "hosts": Command("list the hosts and their use", looking.hosts, None, "haizea hosts"),
    "availability": Command(
        "find the earliest time that a reservation would fit",
        asking.availability,
        asking.add_availability_arguments,
        "haizea availability --vms 8 --duration 3h\nhaizea availability -d 1d --resource gpu=1 --after 'mon 8am'",
    ),
    "images": Command("list the images that a lease may name", looking.images, None, "haizea images"),
    "drain": Command(
        "take a host out of use, now or for a period",
        operating.drain,
        operating.add_drain_arguments,
        "haizea drain node3 --dry-run\nhaizea drain node3 --start 'friday 18:00' --end 'monday 8am'",
    ),
    "enable": Command("end a host's drain", operating.enable, operating.add_host_argument, "haizea enable node3"),
    "usage": Command(
        "show each project's share, quota, use and charges",
        usage.usage,
        usage.add_arguments,
        "haizea usage\nhaizea usage --start '7d ago'\nhaizea usage --start 2027-01-01 --end 2027-02-01 --csv",
    ),
    "statistics": Command("show revenue and the auction's results", looking.statistics, None, "haizea statistics"),
    "rates": Command(
        "compare the hosts' measured speeds with the configured ones", looking.rates, None, "haizea rates"
    ),
}


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    if words and words[0].startswith(_ORIGINAL_FLAGS):
        os.execv(sys.executable, [sys.executable, "-Pm", "haizead.cli.original", *words])
    args = _parser().parse_args(words)
    return run_command(COMMANDS[args.command].run, args)


def run_command(run: Callable[[Client, Namespace], int], args: Namespace) -> int:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = run(Client(args.server), args)
        sys.stdout.flush()
    except Fault as fault:
        return _fail(fault.message, 2 if fault.code == FaultCode.INVALID else 1)
    except Unreachable as error:
        absent = isinstance(error.__context__, ConnectionRefusedError)
        return _fail(f"{error}." + " Start one with 'haizead serve', or name another with --server." * absent, 1)
    except TimeoutError as error:
        return _fail(str(error), 1)
    except ValueError as error:
        return _fail(str(error), 2)
    except BrokenPipeError:
        sys.stdout = None  # the reader has gone, as `head` does; there is nothing to flush on exit
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


def _fail(message: str, status: int) -> int:
    print(f"haizea: {printable(message)}", file=sys.stderr)
    return status


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="haizea",
        description="Lease virtual machines from a Haizea daemon.",
        epilog="examples:\n  haizea request --vms 4 --duration 2h --start 14:00\n  haizea request --help\n\n"
        "exit status: 0 done, 1 refused or failed, 2 bad usage or input",
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"haizea {__version__}")
    _add_common_arguments(parser)
    parser.set_defaults(server=None, json=False)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = commands.add_parser(
            name,
            help=command.summary,
            description=f"{command.summary.capitalize()}.",
            epilog="examples:\n"
            + "\n".join(line if line.endswith(":") else f"  {line}" for line in command.examples.splitlines()),
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,  # a flag added later must not change what a script's abbreviation means
        )
        if command.add_arguments:
            command.add_arguments(subparser)
        _add_common_arguments(subparser)
    return parser


def _add_common_arguments(parser: ArgumentParser) -> None:
    where = f"the daemon (default: $HAIZEA_SERVER, else the system service's socket, else {DEFAULT_SERVER})"
    parser.add_argument("--server", metavar="URL", default=SUPPRESS, help=where)
    parser.add_argument("--json", action="store_true", default=SUPPRESS, help="print JSON")
