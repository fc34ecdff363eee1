"""`haizea run`."""

import os
import shutil
import signal
import subprocess
import sys
from argparse import Namespace
from contextlib import suppress

from haizea._cli.request import fields_of, send_request, wait_until_usable
from haizea._client import USUAL_HEARTBEAT_S, Client
from haizea._errors import HaizeaError, LeaseError
from haizea._heartbeat import beating
from haizea._retries import patiently
from haizea._terminal import printable
from haizea._types import Lease

NOT_FOUND, CANNOT_RUN, BY_A_SIGNAL = 127, 126, 128  # as a shell has them
_PASSED_ON = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2


class _InterruptedError(BaseException):
    pass


class _Signals:
    """They end a wait, and go to a command that runs. At any other time they wait, so that no lease is left behind."""

    def __init__(self) -> None:
        self.received = 0
        self.ends_a_wait = False
        self.command: subprocess.Popen[bytes] | None = None
        for number in _PASSED_ON:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._handle)

    def _handle(self, number: int, _: object) -> None:
        if self.command and self.command.poll() is None:
            if number not in (signal.SIGINT, signal.SIGQUIT) or not _has_the_keyboard():  # or it has had its own
                self.command.send_signal(number)
        elif self.ends_a_wait:
            self.received, self.ends_a_wait = number, False
            raise _InterruptedError
        else:
            self.received = number


def run(client: Client, args: Namespace) -> int:
    if not args.remote_command:
        raise ValueError("say what to run after --, as in 'haizea run --duration 1h -- ./test.sh'")
    fields = {"heartbeat": USUAL_HEARTBEAT_S} | fields_of(client, args)
    if fields.keys() & {"repeat", "dry_run"}:
        raise ValueError("run is for one real lease; use 'haizea request' for a series or a dry run")
    if not shutil.which(args.remote_command[0]):
        _tell(f"{args.remote_command[0]}: no such program")
        return NOT_FOUND
    signals = _Signals()
    if (lease := send_request(client, fields, args))["state"] == "rejected":
        raise LeaseError(lease)
    try:
        with beating(client._transport, lease, lambda over: _tell(str(LeaseError(over)))):
            return _wait_and_run(client, lease, args, signals)
    except _InterruptedError:
        return BY_A_SIGNAL + signals.received
    finally:
        signals.ends_a_wait = False
        _give_back(client, lease)


def _wait_and_run(client: Client, lease: Lease, args: Namespace, signals: _Signals) -> int:
    signals.ends_a_wait = True
    if signals.received:
        raise _InterruptedError
    lease = wait_until_usable(client, lease, args)
    hostnames = "\n".join(machine["hostname"] for machine in lease.get("machines", ()))
    environment = client._transport.environment | {"HAIZEA_LEASE": str(lease["id"]), "HAIZEA_MACHINES": hostnames}
    signals.ends_a_wait = False
    try:
        signals.command = command = subprocess.Popen(args.remote_command, env=environment, close_fds=False)
    except OSError as error:
        _tell(f"{args.remote_command[0]}: {error.strerror}")
        return CANNOT_RUN
    if signals.received:  # while it was being started
        command.send_signal(signals.received)
    return status if (status := command.wait()) >= 0 else BY_A_SIGNAL - status


def _give_back(client: Client, lease: Lease) -> None:
    try:
        patiently(lambda: client.call("lease.end", {"id": lease["id"]}))
    except HaizeaError as error:
        _tell(f"lease {lease['id']} is left to end for want of a heartbeat: {error}")


def _has_the_keyboard() -> bool:
    for descriptor in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False


def _tell(message: str) -> None:
    with suppress(OSError):  # its terminal may have gone
        print(f"haizea: {printable(message)}", file=sys.stderr)
