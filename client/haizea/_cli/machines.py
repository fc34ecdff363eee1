"""`haizea console`, `log`, `power` and `tunnel`."""

import sys
import termios
import tty
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from urllib.parse import urlencode

from haizea._cli.output import print_json
from haizea._cli.show import print_machines
from haizea._client import Client

ESCAPE = b"\x1d"  # Ctrl-]
CONSOLE_LINGER_S = 2


def log(client: Client, args: Namespace) -> int:
    text = client.log(args.id, args.machine)
    if args.json:
        print_json({"text": text})
    elif text:
        print(text.rstrip("\n"))
    else:
        print("It has printed nothing on its console.", file=sys.stderr)
    return 0


def power(client: Client, args: Namespace) -> int:
    lease = client.power(args.id, args.machine, args.action)
    if args.json:
        print_json(lease)
    else:
        print_machines(lease)
    return 0


def console(client: Client, args: Namespace) -> int:
    from haizea._streams import Ends, relay

    relay(client._transport, _target("console", args), Ends(0, 1, _raw_terminal, ESCAPE, CONSOLE_LINGER_S))
    return 0


def tunnel(client: Client, args: Namespace) -> int:
    from haizea._streams import Ends, relay

    relay(client._transport, _target("ssh", args), Ends(0, 1, nullcontext))
    return 0


def _target(port: str, args: Namespace) -> str:
    return f"/streams/{port}?{urlencode({'id': args.id} | ({'machine': args.machine} if args.machine else {}))}"


@contextmanager
def _raw_terminal() -> Iterator[None]:
    if not sys.stdin.isatty():
        yield
        return
    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)  # the default throws away what has been typed
    try:
        print("Connected. Press Enter for a prompt, and Ctrl-] to leave.", end="\r\n", file=sys.stderr)
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)
        print(file=sys.stderr)
