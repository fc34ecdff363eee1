"""A lease's VMs, for a program to run commands on and copy files to."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from haizea.common.replies import Lease, Machine

if TYPE_CHECKING:  # the command imports this package, and has no use for these
    from pathlib import Path
    from subprocess import CompletedProcess

    from haizea._transport import Transport

MOST_AT_ONCE = 16

T = TypeVar("T")
Command: TypeAlias = str | Sequence[str]
FilePath: TypeAlias = str | os.PathLike[str]


class Vm:
    """One of a cluster's. A command is a line for its shell, or a list of words that are passed as they are."""

    def __init__(self, cluster: "Cluster", machine: Machine) -> None:
        self._cluster = cluster
        self.hostname = machine["hostname"]
        self.address = machine.get("address")  # on the lease's network
        self.host = machine["host"]
        self.group = cluster.lease["groups"][machine["group"]].get("name") if "groups" in cluster.lease else None

    def __repr__(self) -> str:
        return f"<Vm {self.hostname} of lease {self._cluster.id}>"

    def run(
        self,
        command: Command,
        *,
        stdin: str = "",
        check: bool = True,
        timeout: float | None = None,
    ) -> "CompletedProcess[str]":
        """As `subprocess.run` does, with its output captured as text."""
        import shlex

        line = command if isinstance(command, str) else shlex.join(command)
        return self._openssh("ssh", ["--", self._alias, line], stdin, check, timeout)

    def put(self, local: FilePath, remote: str = "") -> None:
        """Copies a file or a folder there, by default to the home folder."""
        self._openssh("scp", ["-r", "--", _local(local), f"{self._alias}:{remote}"])

    def get(self, remote: str, local: FilePath) -> None:
        self._openssh("scp", ["-r", "--", f"{self._alias}:{remote}", _local(local)])

    @property
    def _alias(self) -> str:
        from haizea._ssh_config import alias_of

        return alias_of(self.hostname, self._cluster.id)

    def _openssh(
        self, program: str, words: list[str], text: str = "", check: bool = True, timeout: float | None = None
    ) -> "CompletedProcess[str]":
        import subprocess

        command = [program, "-F", str(self._cluster.ssh_config), "-o", "BatchMode=yes", *words]
        environment = self._cluster._transport.environment
        try:
            return subprocess.run(
                command,
                input=text,
                capture_output=True,
                errors="replace",
                env=environment,
                check=check,
                timeout=timeout,
            )
        except subprocess.CalledProcessError as error:
            error.add_note(f"{self.hostname}: {error.stderr.strip()}")
            raise


class Cluster:
    """What `Client.lease` gives. `cluster["worker2"]` is one of its `machines`."""

    def __init__(self, transport: "Transport", lease: Lease) -> None:
        self._transport = transport
        self.id = lease["id"]
        self.lease = lease  # as it was when it became usable
        self.machines = [Vm(self, machine) for machine in lease.get("machines", ())]

    def __getitem__(self, hostname: str) -> Vm:
        return {machine.hostname: machine for machine in self.machines}[hostname]

    def __iter__(self) -> Iterator[Vm]:
        return iter(self.machines)

    def __len__(self) -> int:
        return len(self.machines)

    def close(self) -> None:
        """Deletes the lease's key from this machine. `Client.lease` does this by itself."""
        import shutil

        if config := self.__dict__.pop("ssh_config", None):
            shutil.rmtree(config.parent, ignore_errors=True)

    @cached_property
    def ssh_config(self) -> "Path":
        """For `ssh -F`, in which each VM is HOSTNAME.leaseID."""
        from haizea._retries import patiently
        from haizea._ssh_config import write_config

        credentials = patiently(lambda: self._transport.call("lease.credentials", {"id": self.id}))
        return write_config(self._transport.address, self.id, credentials)

    def run(
        self,
        command: Command,
        *,
        stdin: str = "",
        check: bool = True,
        timeout: float | None = None,
    ) -> "dict[str, CompletedProcess[str]]":
        """On all of them, side by side. Returns the results by host name, and raises only once all have finished."""
        return self._on_each(lambda machine: machine.run(command, stdin=stdin, check=check, timeout=timeout))

    def put(self, local: FilePath, remote: str = "") -> None:
        self._on_each(lambda machine: machine.put(local, remote))

    def get(self, remote: str, local: FilePath) -> None:
        """Each VM's copy goes into a folder of its name, in that folder."""
        from pathlib import Path

        def fetch(machine: Vm) -> None:
            (folder := Path(local, machine.hostname)).mkdir(parents=True, exist_ok=True)
            machine.get(remote, folder)

        self._on_each(fetch)

    def _on_each(self, work: Callable[[Vm], T]) -> dict[str, T]:
        from concurrent.futures import ThreadPoolExecutor

        _ = self.ssh_config  # once, and not in each thread
        with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
            futures = {machine.hostname: pool.submit(work, machine) for machine in self.machines}
        return {hostname: future.result() for hostname, future in futures.items()}


def _local(path: FilePath) -> str:
    """scp would take a colon in a relative path for a host's."""
    return os.path.join(".", path)  # noqa: PTH118
