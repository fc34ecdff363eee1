"""`haizea show` and `wait`."""

from argparse import Namespace

from haizea._cli.flag_values import span
from haizea._cli.output import print_facts, print_json, show_hosts
from haizea._client import Client, has_been
from haizea._terminal import print_table, printable
from haizea._times import show_time
from haizea._types import Lease, Machine, Reservation


def show(client: Client, args: Namespace) -> int:
    lease = client.get(args.id)
    if args.json:
        print_json(lease)
        return 0
    print(f"Lease {lease['id']} is {lease['state']}.")
    print_facts(lease, "  ")
    if lease["reservations"]:
        print("\nTimeline")
        rows = [
            (
                *(step["type"], step["state"], show_time(step["start"]), show_time(step["end"])),
                *(show_hosts(step["hosts"]), _note(step)),
            )
            for step in lease["reservations"]
        ]
        print_table([("STEP", "STATE", "START", "END", "HOSTS", ""), *rows], "  ")
    if machines := lease.get("machines"):
        print("\nMachines")
        found = [
            (each["name"], each["host"], each.get("state", "unknown"), each.get("address", ""), _shares(each))
            for each in machines
        ]
        print_table([("NAME", "HOST", "STATE", "ADDRESS", "SHARES" * any(row[-1] for row in found)), *found], "  ")
    print("\nHistory")
    story = [
        (each["time"], each["what"] + f" by {each.get('by')}" * ("by" in each)) for each in lease.get("changes", ())
    ]
    story += [(each["time"], each["state"]) for each in lease["history"]]
    print_table(((show_time(time), what) for time, what in sorted(story, key=lambda each: each[0])), "  ")
    return 0


def _shares(machine: Machine) -> str:
    return ", ".join(f"{device} {share:.4g} MiB/s" for device, share in machine.get("shares", {}).items())


def wait(client: Client, args: Namespace) -> int:
    timeout = None if args.timeout is None else span("--timeout", args.timeout)
    lease = client.wait(args.id, state=args.state, timeout=timeout)
    print_state(lease, args)
    return int(not has_been(lease, args.state))


def _note(step: Reservation) -> str:
    notes = [
        "preempted_by" in step and f"gives way to lease {step['preempted_by']}",
        "from_hosts" in step and f"from {show_hosts(step['from_hosts'])}",
        "lost" in step and "work lost",
        "failed" in step and "failed",
    ]
    return "; ".join(note for note in notes if note)


def print_state(lease: Lease, args: Namespace) -> None:
    if args.json:
        print_json(lease)
    else:
        print(f"Lease {lease['id']} is {lease['state']}. {printable(lease['reason'])}".rstrip())
