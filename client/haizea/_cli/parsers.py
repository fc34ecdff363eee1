"""What the parsers of all commands have in common."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter, _SubParsersAction
from collections.abc import Callable
from typing import TypeAlias

from haizea._client import Client

Commands: TypeAlias = "_SubParsersAction[ArgumentParser]"

_ABOUT_ONE_MACHINE = ("ssh", "console", "log", "power", "tunnel")
_ABOUT_ONE_LEASE = ("show", "extend", "release", "cancel", "wait", "check-in", "ssh-config", *_ABOUT_ONE_MACHINE)


def add_command(
    commands: Commands, name: str, run: Callable[[Client, Namespace], int], summary: str, examples: str
) -> ArgumentParser:
    lines = (line if line.endswith(":") else f"  {line}" for line in examples.splitlines())
    parser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper() + summary[1:]}.",
        epilog="\n".join(("examples:", *lines)),
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,  # a flag added later must not change what a script's abbreviation means
    )
    parser.set_defaults(run=run)
    if name in _ABOUT_ONE_LEASE:
        parser.add_argument("id", type=int, help="the lease's id")
    if name in _ABOUT_ONE_MACHINE:
        parser.add_argument(
            "machine", nargs="?", help="its host name, number or seat (default: your seat, or the first)"
        )
    return parser
