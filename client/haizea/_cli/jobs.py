"""`haizea run`."""

import json
import os
import shutil
import signal
import subprocess
import sys
from argparse import Namespace
from contextlib import suppress

from haizea._cli.main import fail
from haizea._cli.output import show_disks
from haizea._cli.request import fields_of, send_request, wait_until_usable
from haizea._client import USUAL_HEARTBEAT_S, Client
from haizea._heartbeat import beating
from haizea.common.faults import LeaseError
from haizea.common.replies import FINAL_STATES, Lease
from haizea.common.terminal import printable

NOT_FOUND, CANNOT_RUN, BY_A_SIGNAL = 127, 126, 128  # as a shell has them
_PASSED_ON = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2


class _InterruptedError(BaseException):
    pass


class _Signals:
    """They end a wait, and go to a command that runs. At any other time the first waits, so that no lease is left."""

    def __init__(self) -> None:
        self.received = 0
        self.has_had_any = False
        self.ends_a_wait = False
        self.command: subprocess.Popen[bytes] | None = None
        for number in _PASSED_ON:
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._handle)

    def _handle(self, number: int, _: object) -> None:
        self.has_had_any = True
        if self.command and self.command.poll() is None:
            if number not in (signal.SIGINT, signal.SIGQUIT) or not _has_the_keyboard():  # or it has had its own
                self.command.send_signal(number)
        elif self.ends_a_wait:
            self.received, self.ends_a_wait = number, False
            raise _InterruptedError
        elif self.received and number == signal.SIGINT:  # someone insists, and the heartbeat will see to the lease
            os._exit(BY_A_SIGNAL + number)
        else:
            self.received = number


class _Job:
    def __init__(self, client: Client, args: Namespace) -> None:
        self._client, self._args, self._signals = client, args, _Signals()
        self._state_told = "active"

    def run(self, fields: dict[str, object]) -> int:
        client, signals = self._client, self._signals
        if (lease := send_request(client, fields, self._args))["state"] in FINAL_STATES:
            raise LeaseError(lease)
        try:
            with beating(client._transport, lease, self._tell_of):
                return self._wait_and_run(lease)
        except _InterruptedError:
            return BY_A_SIGNAL + signals.received
        finally:
            signals.ends_a_wait = False
            if ended := client._give_back(lease, self._tell):
                self._tell_of_the_end(ended)

    def _wait_and_run(self, lease: Lease) -> int:
        signals, words = self._signals, self._args.remote_command
        signals.ends_a_wait = True
        if signals.received:
            raise _InterruptedError
        lease = wait_until_usable(self._client, lease, self._args)
        hostnames = "\n".join(machine["hostname"] for machine in lease.get("machines", ()))
        own = {"HAIZEA_LEASE": str(lease["id"]), "HAIZEA_MACHINES": hostnames}
        signals.ends_a_wait = False
        try:
            signals.command = subprocess.Popen(words, env=self._client._transport.environment | own, close_fds=False)
        except OSError as error:
            return fail(self._args, f"{words[0]}: {error.strerror}", CANNOT_RUN)
        if signals.received:  # while it was being started
            signals.command.send_signal(signals.received)
        return status if (status := signals.command.wait()) >= 0 else BY_A_SIGNAL - status

    def _tell_of(self, lease: Lease) -> None:
        """What becomes of it under the command."""
        if self._signals.command and lease["state"] != self._state_told:
            self._state_told = lease["state"]
            self._tell(str(LeaseError(lease)))

    def _tell_of_the_end(self, lease: Lease) -> None:
        """A job that went as planned needs no word."""
        signals, name = self._signals, f"lease {lease['id']}"
        if not signals.command:
            if signals.has_had_any:
                self._tell(f"{name} is {lease['state']}, as the wait for it was interrupted")
            return
        was_given_back = any(change["what"] in ("released", "cancelled") for change in lease.get("changes", ()))
        if not was_given_back:
            self._tell_of(lease)
        if preemptor := _preemptor_of(lease):
            self._tell(f"{name} was preempted by lease {preemptor} while the command ran")
        if (signals.has_had_any or preemptor or not was_given_back) and "kept_as" in lease:
            self._tell(f"the disks of {name} are {show_disks(lease)}")

    def _tell(self, message: str) -> None:
        with suppress(OSError):  # its terminal may have gone
            line = json.dumps({"warning": message}) if self._args.json else f"haizea: {printable(message)}"
            print(line, file=sys.stderr)


def run(client: Client, args: Namespace) -> int:
    if not args.remote_command:
        raise ValueError("say what to run after --, as in 'haizea run --duration 1h -- ./test.sh'")
    fields = {"heartbeat": USUAL_HEARTBEAT_S, "preemptible": False} | fields_of(client, args)
    if fields.keys() & {"repeat", "dry_run"}:
        raise ValueError("run is for one real lease; use 'haizea request' for a series or a dry run")
    if not shutil.which(program := args.remote_command[0]):
        is_there = shutil.which(program, os.F_OK)
        return fail(
            args,
            f"{program}: {'Permission denied' if is_there else 'no such program'}",
            CANNOT_RUN if is_there else NOT_FOUND,
        )
    return _Job(client, args).run(fields)


def _preemptor_of(lease: Lease) -> int | None:
    """The last lease that it has had to stop working for."""
    for step in reversed(lease["reservations"]):
        was_released_first = step["end"] < step.get("planned_end", step["end"])
        if "preempted_by" in step and step["state"] == "done" and not was_released_first:
            return step["preempted_by"]
    return None


def _has_the_keyboard() -> bool:
    for descriptor in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False
