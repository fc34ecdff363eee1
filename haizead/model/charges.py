"""What a lease pays of its price."""

from haizead.model.lease import Lease


def charge_of(lease: Lease, now: int, refund: float | None) -> float:
    """If it were to end now, or as it did end. Time that the site failed to give is free."""
    if lease.charge is not None:
        return lease.charge
    if lease.price is None or lease.was_let_down or not lease.has_started:
        return 0
    for_time, used = lease.price - lease.surcharge, _share_used(lease, now)
    missed = min(1 - used, lease.late_by / lease.work) if lease.request.kind == "reservation" else 0
    earned = lease.surcharge + for_time * used
    given_back = max(lease.price, lease.peak_price) - for_time * missed - earned
    return round(earned + given_back * (1 - (refund or 0)), 6)


def _share_used(lease: Lease, now: int) -> float:
    if lease.can_wait and (pace := lease.pace):
        return min(1, (pace.done + pace.speed * max(0, now - pace.since)) / pace.work)
    periods = ((run.started, run.ended) for run in lease.runs if not run.lost)
    seconds = sum((now if end is None else end) - start for start, end in periods if start is not None)
    return min(1, max(0, seconds) / lease.work)
