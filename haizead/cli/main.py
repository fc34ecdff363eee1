"""Reads the command line, and imports only the subcommand that it names."""

import signal
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter, _SubParsersAction
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

from haizea import __version__
from haizead.formats.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    args = _parser().parse_args(argv)
    return guarded(lambda: import_module(f"haizead.cli.{args.command.replace('-', '_')}").run(args))


def guarded(command: Callable[[], int]) -> int:
    """Turns errors into messages and exit statuses."""
    try:
        status = command()
        sys.stdout.flush()
    except InputError as error:
        return _fail(str(error), 2)
    except BrokenPipeError:
        sys.stdout = None
        return 128 + signal.SIGPIPE
    except OSError as error:
        return _fail(": ".join(filter(None, (error.filename and str(error.filename), error.strerror or str(error)))), 1)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


def _fail(message: str, status: int) -> int:
    for line in message.splitlines():
        print(f"haizead: {line}", file=sys.stderr)
    return status


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="haizead", description="The Haizea daemon and simulator.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"haizead {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    serve = _add_command(
        commands,
        "serve",
        "run the daemon",
        "haizead serve",
        "haizead serve --config etc/haizea.yaml --state /tmp/haizea --listen 127.0.0.1:8000",
    )
    serve.add_argument("--listen", metavar="HOST:PORT", help="(default: 127.0.0.1:42493)")

    simulate = _add_command(
        commands,
        "simulate",
        "replay workloads on a virtual clock",
        "haizead simulate etc/workloads/week.swf --out results",
        "haizead simulate trace.swf.gz classes.jsonl --hosts 144 --set scheduling.backfilling=conservative",
    )
    _add_workload_arguments(simulate, "WORKLOAD", "a trace or a list of requests, perhaps gzipped")
    simulate.add_argument("--hosts", metavar="N", help="a site of N hosts with 1 CPU and 1024 MiB each")
    simulate.add_argument("--out", metavar="DIR", type=Path, help="write leases.jsonl, site.json and summary.json here")

    convert = _add_command(
        commands,
        "convert",
        "write workloads, results or an old configuration in another format",
        "haizead convert trace.swf --start 30d --end 60d --out month.csv",
        "haizead convert results --out jobs.csv",
        "haizead convert haizea.conf --out haizea.yaml",
    )
    _add_workload_arguments(convert, "INPUT", "workloads, a directory of results, or the original Haizea's .conf")
    convert.add_argument("-o", "--out", metavar="FILE", type=Path, help="(default: standard output)")
    convert.add_argument("--to", choices=("jsonl", "csv", "swf", "lwf"), help="(default: by the name in --out)")

    _add_command(
        commands,
        "check-config",
        "check the configuration, its images and each real host",
        "haizead check-config --config etc/libvirt.yaml",
    )

    token = _add_command(
        commands,
        "token",
        "add, list or revoke access tokens, at once for a running daemon too",
        "haizead token add alice --label laptop",
        "haizead token list",
        "haizead token revoke 3",
    )
    token.add_argument("action", choices=("add", "list", "revoke"))
    token.add_argument("subject", nargs="?", metavar="USER|ID")
    token.add_argument("--label", default="", help="a note of what it is for")

    backup = _add_command(
        commands,
        "backup",
        "copy the daemon's state to a file while it runs, or restore it",
        "haizead backup /var/backups/haizea.db",
        "haizead backup --restore /var/backups/haizea.db",
    )
    backup.add_argument("file", metavar="FILE", type=Path)
    backup.add_argument("--restore", action="store_true", help="into a state directory that has no database")

    for command in (serve, token, backup):
        where = "where leases are kept (default: ~/.local/state/haizea, or /var/lib/haizea for root)"
        command.add_argument("--state", metavar="DIR", type=Path, help=where)
    return parser


def _add_workload_arguments(parser: ArgumentParser, name: str, meaning: str) -> None:
    parser.add_argument("workloads", metavar=name, type=Path, nargs="*", help=meaning)
    add = parser.add_argument_group("reading workloads").add_argument
    add("--format", help="swf, gwf, sacct, csv, jsonl or lwf (default: by the file's name)")
    add("--columns", metavar="NAMES", help="of a table with no header line, such as JobID,Submit,Elapsed,NNodes")
    add("--processors-per-vm", metavar="N", help="a job's processors are grouped into VMs of N cores")
    add("--memory", metavar="SIZE", help="of every VM, or 'trace' for what each job asked for")
    add("--projects", metavar="users|groups", help="what a job's project is")
    add("--queues", metavar="NAMES", help="only the jobs of these queues or partitions")
    add("--start", metavar="DURATION", help="only what arrives at least this long after the first; that becomes time 0")
    add("--end", metavar="DURATION", help="only what arrives less than this long after the first")
    add("--load", metavar="FACTOR", help="arrivals come this many times as fast")


def _add_command(
    commands: "_SubParsersAction[ArgumentParser]", name: str, summary: str, *examples: str
) -> ArgumentParser:
    parser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary.capitalize()}.",
        epilog="\n  ".join(("examples:", *examples)),
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--config", metavar="FILE", type=Path, help="the configuration: YAML, or the original Haizea's .conf"
    )
    parser.add_argument(
        "--set", metavar="KEY=VALUE", action="append", default=[], help="a dotted key and a YAML value; repeatable"
    )
    return parser
