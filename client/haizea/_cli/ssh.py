"""`haizea ssh` and `ssh-config`. OpenSSH does the talking, through `haizea tunnel`."""

import os
import re
import shlex
import sys
from argparse import Namespace
from pathlib import Path

from haizea._cli.output import print_json
from haizea._client import Client
from haizea._errors import Fault, FaultCode, Unreachable

_MACHINE = re.compile(r"[\w-]+ [\w-]+ [\w-]+ [\w+/=]+", re.ASCII)


def ssh(client: Client, args: Namespace) -> int:
    if args.stray:
        raise ValueError(f"a command goes after --, as in 'haizea ssh {args.id} {args.machine} -- {args.stray[0]}'")
    config, first = _write_config(client, args.id)
    alias = f"{_usable_machine(client, args.id, args.machine or first)}.lease{args.id}"
    command = ["ssh", "-F", str(config), *["-t"] * args.tty, "--", alias, *args.remote_command]
    token = {"HAIZEA_TOKEN": client._transport.token} if client._transport.token else {}
    try:
        os.execvpe(command[0], command, os.environ | token)
    except FileNotFoundError:
        raise ValueError("this needs the program ssh; on Debian: apt install openssh-client") from None


def ssh_config(client: Client, args: Namespace) -> int:
    config, _ = _write_config(client, args.id)
    if args.json:
        print_json({"path": str(config), "text": config.read_text()})
    else:
        print(config.read_text(), end="")
    return 0


def _usable_machine(client: Client, lease_id: int, wanted: str) -> str:
    """Says in plain words what would otherwise be ssh's "connection closed"."""
    lease, advice = client.get(lease_id), f"'haizea wait {lease_id} --usable' waits for it"
    if lease["state"] != "active":
        raise Fault(FaultCode.CONFLICT, f"lease {lease_id} is {lease['state']}; {advice}")
    machines = lease.get("machines", [])
    for number, machine in enumerate(machines, 1):
        if wanted.lower() in (machine["hostname"], str(number)) or wanted == machine.get("seat"):
            if machine["usable"]:
                return machine["hostname"]
            if "reason" in machine:
                raise Fault(FaultCode.CONFLICT, f"{machine['reason']} See 'haizea log {lease_id} {wanted}'.")
            if machine.get("state") == "off":
                raise Fault(
                    FaultCode.CONFLICT, f"{machine['hostname']} is off; 'haizea power {lease_id} {wanted} on' boots it"
                )
            raise Fault(FaultCode.CONFLICT, f"{machine['hostname']} cannot be logged in to yet; {advice}")
    raise Fault(FaultCode.UNKNOWN_ID, f"lease {lease_id} has no machine {wanted}; 'haizea show {lease_id}' lists them")


def _write_config(client: Client, lease_id: int) -> tuple[Path, str]:
    """With the lease's key and its VMs' host keys, in the user's cache. Also returns their first VM's name."""
    from hashlib import sha256

    from haizea._atomic_files import replacing

    credentials = client.call("lease.credentials", {"id": lease_id})
    machines = [(each["hostname"], each["login"], each["host_key"]) for each in credentials["machines"]]
    if not all(_MACHINE.fullmatch(" ".join(machine)) for machine in machines):  # a configuration can run commands
        raise Unreachable("the daemon sent a host name, a login or a key that cannot be one")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    folder = cache / "haizea" / f"lease{lease_id}-{sha256(repr(machines).encode()).hexdigest()[:12]}"
    files = {
        "key": credentials["private_key"],
        "known_hosts": "".join(f"{hostname}.lease{lease_id} {key}\n" for hostname, _, key in machines),
        "config": "".join(_stanza(client, lease_id, folder, *machine[:2]) for machine in machines),
    }
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name, text in files.items():
            with replacing(folder / name) as draft:
                draft.write_text(text)
                draft.chmod(0o600)
    except OSError as error:
        raise ValueError(f"{folder}: {error.strerror}; XDG_CACHE_HOME names another place") from None
    return folder / "config", machines[0][0]


def _stanza(client: Client, lease_id: int, folder: Path, hostname: str, login: str) -> str:
    transport = client._transport
    server = str(Path(transport.socket_path).absolute()) if transport.socket_path else transport.url.geturl()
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
    return f"Host {hostname}.lease{lease_id}\n{''.join(lines)}"
