"""`haizea request` and `haizea availability`."""

import sys
from argparse import Namespace
from contextlib import suppress
from typing import Any

from haizea._cli.flag_values import conditions, flag_of, moment, read_text, span
from haizea._cli.output import print_facts, print_json
from haizea._cli.recurrence import take_repeat
from haizea._cli.users import send_roster
from haizea._client import Client, new_request_id
from haizea._errors import Fault, FaultCode, HaizeaError, Unreachable
from haizea._fields import FIELDS, ROOM_FIELDS
from haizea._terminal import print_table
from haizea._times import show_time
from haizea._types import Lease

_TIMES = ("start", "end", "deadline")
_PLAIN_FLAGS = ("vms", "spread", "together", "exclusive", *ROOM_FIELDS)


def request(client: Client, args: Namespace) -> int:
    path = args.file or args.named_file
    if args.named_file not in (None, path):
        raise ValueError(f"a request is in one file, not in both {path} and {args.named_file}")
    from_file = _read_request(path) if path else {}
    take_repeat(from_file, args)
    times = _read_times(from_file, path, args)
    overridden = {"duration"} if args.end else {"end"} if args.duration else set[str]()
    fields = _with_flags({key: value for key, value in (from_file | times).items() if key not in overridden}, args)
    if args.check_in:
        fields["check_in"] = span("--check-in", args.check_in)
    for name in ("preemptible", "for_user", *FIELDS):
        if (given := getattr(args, name)) is not None:
            fields[name] = read_text(flag_of(name), given) if name in FIELDS and FIELDS[name].is_secret else given
    if "PRIVATE KEY" in str(fields.get("ssh_key")):
        raise ValueError("that SSH key is a private one; give the file that ends in .pub")
    if args.seats:
        fields["seats"] = _students(client, args.seats, fields.get("project"))
    source = path and (path if fields == from_file else f"{path} with the flags")
    fields.setdefault("request_id", new_request_id())
    if args.dry_run:
        fields["dry_run"] = True
    lease = _create(client, fields, source)
    if lease["state"] == "queued" and "id" in lease:
        with suppress(HaizeaError):  # the lease is made, and only its estimate would be missing
            lease = client.get(lease["id"])
    _print_outcome(lease, args.json)
    if "disks" in lease and lease["state"] != "rejected" and not args.json:
        with suppress(HaizeaError):
            _say_if_blank(client, lease)
    return int(lease["state"] in ("rejected", "failed"))


def _students(client: Client, path: str, project: str | None) -> list[str]:
    roster = send_roster(client, path, project, None, dry_run=True)
    if not (students := [each["name"] for each in roster if each["role"] == "student"]):
        raise ValueError(f"{path}: it has no students")
    return students


def _read_times(from_file: dict[str, Any], path: str | None, args: Namespace) -> dict[str, str]:
    """Spells out those in the file, and returns them with those of the flags laid over them."""
    times: dict[str, str] = {}
    for name in _TIMES:
        start = times.get("start")
        if isinstance(from_file.get(name), str):
            times[name] = from_file[name] = moment(f"{path}: {name}", from_file[name], after=start)
        if getattr(args, name) is not None:
            times[name] = moment(f"--{name}", getattr(args, name), after=start)
    return times


def _print_outcome(lease: Lease, as_json: bool) -> None:
    if as_json:
        print_json(lease)
        return
    print(f"Lease {lease['id']} is {lease['state']}." if "id" in lease else f"It would be {lease['state']}.")
    print_facts(lease, "  ")
    if starts := lease.get("occurrences"):
        ids = f", leases {lease['id']} to {lease['id'] + len(starts) - 1}," if "id" in lease else ""
        print(f"Its {len(starts)} occurrences{ids} start at:", *map(show_time, starts), sep="\n  ")
    if skipped := lease.get("skipped"):
        print("These do not fit, and are skipped:")
        print_table(zip(map(show_time, skipped), lease["why_skipped"], strict=True), "  ")


def _say_if_blank(client: Client, lease: Lease) -> None:
    """A slip in the name would otherwise look like lost work."""
    from difflib import get_close_matches

    others = {each["name"]: each for each in client.disks(project=lease["project"])}
    own = others.pop(lease["disks"], None)
    if not own or own.get("made_by") == lease.get("id", 0):
        near = get_close_matches(lease["disks"], others, n=1)
        print(f"The disks {lease['disks']} are new.", *(f"Did you mean {name}?" for name in near))


def availability(client: Client, args: Namespace) -> int:
    fields = _with_flags({}, args)
    if args.after is not None:
        fields["after"] = moment("--after", args.after)
    answer = client.call("site.availability", fields)
    if args.json:
        print_json(answer)
    elif "earliest_start" in answer:
        print(f"Earliest start: {show_time(answer['earliest_start'])}")
        if answer.get("inexact"):
            print("The search was cut short, so there may be an earlier one.")
    else:
        print(f"Never. {answer['reason']}")
    return int("earliest_start" not in answer)


def _create(client: Client, fields: dict[str, Any], path: str | None) -> Lease:
    try:
        lease: Lease = client.call("lease.create", fields)
    except Fault as fault:
        if path and fault.code == FaultCode.INVALID:
            raise ValueError(f"{path}: {fault}") from None
        raise
    except Unreachable as error:
        if not isinstance(error.__context__, ConnectionRefusedError) and "dry_run" not in fields:
            # A relative time would mean another one by then, and so another request.
            times = "".join(f" --{name} {fields[name]}" for name in _TIMES if name in fields)
            advice = f"Repeat the command with --request-id {fields['request_id']}{times} to be sure of exactly one."
            print(f"The lease may or may not have been made. {advice}", file=sys.stderr)
        raise
    return lease


def _read_request(path: str) -> dict[str, Any]:
    from haizea import _yaml

    content = _yaml.read_file(path)
    if not isinstance(content, dict):
        raise ValueError(f"{path}: expected the fields of one request, such as 'duration: 1h'")
    fields = {key.strip().lower().replace("-", "_"): value for key, value in content.items()}
    if len(fields) < len(content):
        raise ValueError(f"{path}: a field is given twice")
    return {key: value for key, value in fields.items() if value is not None}


def _with_flags(fields: dict[str, Any], args: Namespace) -> dict[str, Any]:
    amounts = {"cpu": args.cpu, "memory": args.memory}
    for pair in args.resource:
        name, equals, amount = pair.partition("=")
        name = name.lower()
        if not equals:
            raise ValueError(f"--resource: {pair!r} is not NAME=AMOUNT, such as gpu=1")
        if amounts.get(name) is not None:
            raise ValueError(f"--resource: {name} is given twice")
        amounts[name] = amount
    _overlay(fields, "resources", amounts)
    if isinstance(fields.get("image"), str) and (args.image or args.image_size):
        fields["image"] = {"id": fields["image"]}
    _overlay(fields, "image", {"id": args.image, "size": args.image_size})
    fields |= {name: getattr(args, name) for name in _PLAIN_FLAGS if getattr(args, name) is not None}
    _overlay(fields, "where", conditions(args.where))
    if args.duration is not None:
        fields["duration"] = span("--duration", args.duration)
    elif not fields.keys() - {"resources", "image", "repeat", "where", "start", "deadline", *_PLAIN_FLAGS}:
        raise ValueError("say for how long, as in --duration 2h")
    return fields


def _overlay(fields: dict[str, Any], key: str, flags: dict[str, Any]) -> None:
    given = {name: value for name, value in flags.items() if value is not None}
    if given and isinstance(present := fields.get(key, {}), dict):
        fields[key] = {name.lower(): value for name, value in present.items()} | given
