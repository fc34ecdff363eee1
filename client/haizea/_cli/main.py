"""Reads the command line, runs one command, and turns errors into messages and exit statuses."""

import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from io import TextIOWrapper

from haizea._cli.arguments import make_parser
from haizea._client import Client
from haizea._errors import Fault, FaultCode, Unreachable
from haizea._terminal import printable

_ORIGINAL_FLAGS = ("-c", "--conf", "-f", "--fg", "--stop", "-D", "--debug")  # with which it runs the daemon


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    if words and words[0].startswith(_ORIGINAL_FLAGS):
        os.execv(sys.executable, [sys.executable, "-Pm", "haizead.cli.original", *words])
    args = _parse(words)
    return run_command(args.run, args)


def _parse(words: Sequence[str]) -> Namespace:
    """argparse would take the first word after `ssh 7 --` for the machine."""
    parser, end = make_parser(), words.index("--") if "--" in words else 0
    if "ssh" in words[:end] and (args := parser.parse_args(words[:end])).command == "ssh":
        args.remote_command = words[end + 1 :]
        return args
    return parser.parse_args(words)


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
