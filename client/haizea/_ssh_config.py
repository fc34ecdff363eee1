"""What OpenSSH needs to reach a lease's VMs through `haizea tunnel`."""

import os
import re
import shlex
import sys
from hashlib import sha256
from pathlib import Path

from haizea.common.atomic_files import replacing
from haizea.common.faults import Unreachable
from haizea.common.replies import Credentials

_MACHINE = re.compile(r"[\w-]+ [\w-]+ [\w-]+ [\w+/=]+", re.ASCII)


def alias_of(hostname: str, lease_id: int) -> str:
    return f"{hostname}.lease{lease_id}"


def write_config(server: str, lease_id: int, credentials: Credentials) -> Path:
    """With the lease's key and its VMs' host keys, in a folder of the user's cache."""
    machines = [(each["hostname"], each["login"], each["host_key"]) for each in credentials["machines"]]
    if not all(_MACHINE.fullmatch(" ".join(machine)) for machine in machines):  # a configuration can run commands
        raise Unreachable("the daemon sent a host name, a login or a key that cannot be one")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    folder = cache / "haizea" / f"lease{lease_id}-{sha256(repr(machines).encode()).hexdigest()[:12]}"
    files = {
        "key": credentials["private_key"],
        "known_hosts": "".join(f"{alias_of(hostname, lease_id)} {key}\n" for hostname, _, key in machines),
        "config": "".join(_stanza(server, lease_id, folder, *machine[:2]) for machine in machines),
    }
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, text in files.items():
            with replacing(folder / name) as draft:
                draft.write_text(text)
                draft.chmod(0o600)
    except OSError as error:
        raise ValueError(f"{folder}: {error.strerror}; XDG_CACHE_HOME names another place") from None
    return folder / "config"


def _stanza(server: str, lease_id: int, folder: Path, hostname: str, login: str) -> str:
    tunnel = [sys.executable, "-Pm", "haizea", "--server", server, "tunnel", str(lease_id), hostname]
    options = {
        "User": login,
        "ProxyCommand": shlex.join(tunnel),
        "IdentityFile": f'"{folder}/key"',
        "ConnectTimeout": "60",
        "IdentitiesOnly": "yes",
        "UserKnownHostsFile": f'"{folder}/known_hosts"',
        "StrictHostKeyChecking": "yes",
    }
    lines = (f"    {name} {value.replace('%', '%%')}\n" for name, value in options.items())
    return f"Host {alias_of(hostname, lease_id)}\n{''.join(lines)}"
