"""Reads the command line, and imports only the subcommand that it names."""

import gc
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from haizead.cli.arguments import make_parser
from haizead.formats.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    args = make_parser().parse_args(argv)
    if args.command == "simulate":
        # Its modules and workload are long-lived objects, which the collector would go through again and again.
        gc.set_threshold(100_000, 50, 100)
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
