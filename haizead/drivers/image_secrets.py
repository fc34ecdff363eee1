"""Looks through a saved image for the keys that its VM was given, whatever the guest said of its own cleaning."""

from functools import partial
from pathlib import Path

from haizead.drivers.catalogue import MIB
from haizead.drivers.host_driver import HostError, KeyPair, SshKeys

_SAME_IN_EVERY_KEY = 50  # characters, up to where its type begins


def require_no_secrets(path: Path, keys: SshKeys) -> None:
    """It blocks."""
    secrets = {
        _secret_line(keys.lease): "the lease's private SSH key",
        _secret_line(keys.host): "the VM's SSH host key",
        f"lease_key='{keys.lease.private[:_SAME_IN_EVERY_KEY]}".encode(): "cloud-init's copy of a lease's keys",
    }
    overlap, window = max(map(len, secrets)), b""
    with path.open("rb") as file:
        for chunk in iter(partial(file.read, MIB), b""):
            window = window[-overlap:] + chunk
            for secret, what in secrets.items():
                if secret in window:
                    raise HostError(
                        f"its copy still holds {what} after cleaning, so no image is saved; "
                        "delete any copy, backup or snapshot that has it"
                    )


def _secret_line(key: KeyPair) -> bytes:
    """The last whole line, which is the same each time that the key is written."""
    *_, line, _rest, _end_mark = key.private.splitlines()
    return line.encode()
