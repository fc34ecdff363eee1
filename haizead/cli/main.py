"""Reads the command line, and imports only the subcommand that it names."""

import gc
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from haizead.cli.arguments import make_parser
from haizead.formats.errors import InputError, PolicyError
from haizead.simulation import COLLECTOR_THRESHOLDS


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    args = make_parser(words[0] if words else "").parse_args(words)
    if args.command == "simulate":
        gc.set_threshold(*COLLECTOR_THRESHOLDS)
    return guarded(lambda: import_module(f"haizead.cli.{args.command.replace('-', '_')}").run(args))


def guarded(command: Callable[[], int]) -> int:
    """Turns errors into messages and exit statuses."""
    try:
        status = command()
        sys.stdout.flush()
    except InputError as error:
        return _fail(str(error), 2)
    except PolicyError as error:
        complaint, _, trace = str(error).partition("\n")
        if trace:
            print(trace, file=sys.stderr)
        return _fail(complaint, 1)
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
