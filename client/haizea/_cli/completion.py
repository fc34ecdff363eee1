"""`haizea completion`, and the completing itself."""

from argparse import ArgumentParser, Namespace

from argcomplete import autocomplete, shellcode

from haizea._client import Client


def print_script(_: Client, args: Namespace) -> int:
    print(shellcode(["haizea"], shell=args.shell))
    return 0


def complete(parser: ArgumentParser) -> None:
    """Tells the shell that has asked, and exits."""
    autocomplete(parser, always_complete_options=False)
