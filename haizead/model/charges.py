"""What a lease pays of its price."""

from collections.abc import Sequence

from haizead.model.lease import Lease
from haizead.model.run import Run


def charge_of(lease: Lease, now: int, refund: float | None) -> float:
    """If it were to end now, or as it did end. Time that the site failed to give is free."""
    if lease.charge is not None:
        return lease.charge
    if lease.price is None or lease.was_let_down or not lease.has_started:
        return 0
    # Shares of its time, from its planned start on.
    missed = min(1, lease.late_by / lease.work) if lease.request.kind == "reservation" else 0
    free = max(missed, lease.excused / lease.work)
    past = max(free, min(1, missed + _share_used(lease, now)))
    for_time = lease.price - lease.surcharge
    given_back = for_time * (1 - past) + max(0, lease.peak_price - lease.price)
    return round(lease.surcharge + for_time * (past - free) + given_back * (1 - (refund or 0)), 6)


def runs_that_count(lease: Lease, now: int) -> Sequence[Run]:
    """Work is counted once. Preemption is no failure, so a try that it ended counts unless a later one got further."""
    tries = [[run for run in lease.runs if not run.lost], *([run] for run in lease.runs if run.was_preempted)]
    return max(tries, key=lambda runs: _seconds_of(runs, now))


def _share_used(lease: Lease, now: int) -> float:
    runs = runs_that_count(lease, now)
    if lease.can_wait and (pace := lease.pace) and not any(run.lost for run in runs):
        return (pace.done + pace.speed * max(0, now - pace.since)) / pace.work
    return _seconds_of(runs, now) / lease.work


def _seconds_of(runs: Sequence[Run], now: int) -> int:
    return sum(
        max(0, (now if run.ended is None else run.ended) - run.started) for run in runs if run.started is not None
    )
