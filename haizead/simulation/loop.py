"""Drives a manager through a workload on a virtual clock."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from itertools import count

from haizead.enactment.simulated import SimulatedHosts
from haizead.formats.workloads.workload import Arrival
from haizead.manager import Manager
from haizead.model.actions import Action
from haizead.model.booking import FOREVER
from haizead.model.lease import Lease


class Simulation:
    def __init__(self, manager: Manager, hosts: SimulatedHosts) -> None:
        self._manager = manager
        self._hosts = hosts
        self._order = count()
        self._reports: list[tuple[int, int, Action, str]] = []  # heap of actions under way
        self._exits: list[tuple[int, int]] = []  # heap of (when its guests will be through, lease id)

    def run(self, arrivals: Sequence[Arrival]) -> Iterator[Lease]:
        """Yields each lease as it settles, and then any that would wait for ever."""
        manager, reports, exits = self._manager, self._reports, self._exits
        coming, now = iter(arrivals), manager.now
        arrival, request = next(coming, (FOREVER, None))
        while now != FOREVER:
            exited = []
            while exits and exits[0][0] == now:
                lease = manager.leases.get(heappop(exits)[1])
                if lease and exit_time(lease) == now and lease not in exited:
                    exited.append(lease)
            manager.advance(now, exited)
            while reports and reports[0][0] == now:
                self._report(*heappop(reports)[2:])
            self._act(now)
            while request and arrival == now:
                manager.submit(request)
                arrival, request = next(coming, (FOREVER, None))
            manager.serve_queue()
            self._act(now)
            for lease in manager.take_changes():
                if lease.settled:
                    yield lease
                elif lease.pace:
                    self._expect_exit(lease)
            wakeup = manager.next_wakeup()
            now = min(
                arrival,
                FOREVER if wakeup is None else max(wakeup, now),
                reports[0][0] if reports else FOREVER,
                exits[0][0] if exits else FOREVER,
            )
        yield from list(manager.leases.values())

    def _act(self, now: int) -> None:
        while actions := self._manager.take_actions():
            for action in actions:
                end, error = self._hosts.perform(action, now)
                if end > now:
                    heappush(self._reports, (end, next(self._order), action, error))
                else:
                    self._report(action, error)

    def _report(self, action: Action, error: str) -> None:
        self._manager.report(action, error)
        if lease := self._manager.leases.get(action.lease_id):
            self._expect_exit(lease)

    def _expect_exit(self, lease: Lease) -> None:
        if (time := exit_time(lease)) is not None:
            heappush(self._exits, (time, lease.id))


def exit_time(lease: Lease) -> int | None:
    """When a running lease's guests will be through, if that is before the time that it asked for is up."""
    run, runtime = lease.run, lease.request.runtime
    if not run or run.phase != "running" or run.started is None or runtime is None:
        return None
    if pace := lease.pace:
        needed = pace.work * runtime / lease.request.duration
        return max(pace.since, pace.time_for(needed)) if needed < pace.work and pace.speed else None
    spare = lease.work * (lease.request.duration - runtime) // lease.request.duration
    return run.started + lease.work_left - spare if spare > 0 else None
