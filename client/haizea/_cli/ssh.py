"""`haizea ssh` and `ssh-config`. OpenSSH does the talking, through `haizea tunnel`."""

import os
from argparse import Namespace

from haizea._cli.output import print_json
from haizea._client import Client
from haizea._ssh_config import alias_of, write_config
from haizea.common.faults import Fault, FaultCode


def ssh(client: Client, args: Namespace) -> int:
    if args.stray:
        raise ValueError(f"a command goes after --, as in 'haizea ssh {args.id} {args.machine} -- {args.stray[0]}'")
    credentials = client.call("lease.credentials", {"id": args.id})
    config, first = write_config(client._transport.address, args.id, credentials), credentials["machines"][0]
    alias = alias_of(_usable_machine(client, args.id, args.machine or first["hostname"]), args.id)
    options = ["-t"] if args.tty else []
    command = ["ssh", "-F", str(config), *options, "--", alias, *args.remote_command]
    try:
        os.execvpe(command[0], command, client._transport.environment)
    except FileNotFoundError:
        raise ValueError("this needs the program ssh; on Debian: apt install openssh-client") from None


def ssh_config(client: Client, args: Namespace) -> int:
    config = write_config(client._transport.address, args.id, client.call("lease.credentials", {"id": args.id}))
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
    is_a_seat = any(wanted.lower() == machine.get("seat", "").lower() for machine in machines)
    for number, machine in enumerate(machines, 1):
        if wanted.lower() in (machine["hostname"], machine.get("seat", "").lower() if is_a_seat else str(number)):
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
