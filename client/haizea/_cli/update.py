"""`haizea extend`, `release` and `cancel`."""

from argparse import Namespace
from datetime import datetime

from haizea._cli.flag_values import moment, span
from haizea._cli.output import print_facts
from haizea._cli.show import print_state
from haizea._client import Client


def extend(client: Client, args: Namespace) -> int:
    start = args.start and moment("--start", "+1s" if args.start.strip().lower() == "now" else args.start)
    duration = _new_duration(client, args, start)
    more = span("the extension", args.more or args.by) if args.more or args.by else None
    if duration is None and more is None and not (args.max or start or args.vms or args.bid):
        raise ValueError(f"say by how much, as in 'haizea extend {args.id} 30m'")
    lease = client.update(
        args.id, duration=duration, extend_by=more, start=start, vms=args.vms, bid=args.bid, longest=args.max
    )
    print_state(lease, args)
    if not args.json:
        print_facts(lease, "  ")
    return 0


def release(client: Client, args: Namespace) -> int:
    print_state(client.release(args.id), args)
    return 0


def cancel(client: Client, args: Namespace) -> int:
    lease = client.cancel(args.id, series=args.series)
    if args.series and not args.json:
        print(f"Series {lease['series']} is cancelled; occurrences that were left: {len(lease['cancelled'])}.")
    else:
        print_state(lease, args)
    return 0


def _new_duration(client: Client, args: Namespace, start: str | None) -> int | None:
    if args.duration:
        return span("--duration", args.duration)
    if not args.until:
        return None
    lease, until = client.get(args.id), moment("--until", args.until, after=start)
    if lease["kind"] not in ("reservation", "immediate") or "end" not in lease or until == "now":
        raise ValueError(
            "--until: takes a later time, for a reservation or an immediate lease; give a duration instead"
        )
    reference, length = (start, 0) if start else (lease["end"], lease["duration"])
    if (
        length := length + int((datetime.fromisoformat(until) - datetime.fromisoformat(reference)).total_seconds())
    ) < 1:
        raise ValueError("--until: must be after the lease's start")
    return length
