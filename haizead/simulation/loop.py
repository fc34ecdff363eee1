"""Drives a manager through a workload on a virtual clock."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from itertools import chain, count
from typing import TYPE_CHECKING, Any, Protocol

from haizead.drivers.simulated import SimulatedHosts
from haizead.manager import Manager
from haizead.model.actions import Action
from haizead.model.booking import FOREVER
from haizead.model.lease import Lease
from haizead.workloads.workload import Arrival

if TYPE_CHECKING:
    from haizead.simulation.failures import HostFailures

_NO_MORE = FOREVER, None


class Script(Protocol):
    """Calls on the manager, beside a workload's arrivals. A replay has them."""

    @property
    def next_time(self) -> int: ...

    def tell_next(self) -> Lease | None: ...

    def hasten_changes(self) -> list[Lease]: ...

    def exit_time(self, lease: Lease) -> int | None: ...


class Simulation:
    def __init__(
        self,
        manager: Manager,
        hosts: SimulatedHosts,
        failures: "HostFailures | None" = None,
        replay: Script | None = None,
    ) -> None:
        self._failures, self._replay = failures, replay
        self._exit_time = replay.exit_time if replay else exit_time
        self._manager = manager
        self._leases = manager.leases
        self._actions = manager.untaken_actions
        self._hosts = hosts
        self._order = count()
        self._report = self._report_as_a_daemon if replay else manager.report
        # Two heaps, each with an entry that never comes due: of actions under way, and of when guests will be through.
        self._reports: list[tuple[int, int, Any, str]] = [(FOREVER, 0, None, "")]
        self._exits: list[tuple[int, int]] = [(FOREVER, 0)]

    def run(self, arrivals: Sequence[Arrival], batch: int = 1) -> Iterator[Lease]:
        """The leases as they settle, each time that a `batch` of them have, and then any that would wait for ever."""
        return chain.from_iterable(self._batches(arrivals, batch))

    def _batches(self, arrivals: Sequence[Arrival], batch: int) -> Iterator[list[Lease]]:
        settled: list[Lease] = []
        manager, reports, exits, leases = self._manager, self._reports, self._exits, self._leases
        coming, now, failures, replay = iter(arrivals), manager.now, self._failures, self._replay
        arrival, request = next(coming, _NO_MORE)
        while now != FOREVER:
            manager.advance(now, self._exited(now) if exits[0][0] == now else ())
            if self._actions or reports[0][0] == now or failures:
                self._hear_from_hosts(now)
            while arrival == now and request:
                manager.submit(request)
                arrival, request = next(coming, _NO_MORE)
            manager.serve_queue()
            if self._actions:
                self._act(now)
            if replay:
                self._repeat_history(replay, now)
            for lease in manager.take_changes():
                if lease.id not in leases:
                    settled.append(lease)
                elif lease.run and (time := self._exit_time(lease)) is not None:
                    heappush(exits, (time, lease.id))
            if len(settled) >= batch:
                yield settled
                settled = []
            next_arrival = replay.next_time if replay and replay.next_time < arrival else arrival
            following = min(next_arrival, reports[0][0], exits[0][0])
            if (wakeup := manager.next_wakeup()) is not None and wakeup < following:
                following = max(wakeup, now)
            now = following
            if failures and (next_arrival != FOREVER or leases) and (now != FOREVER or failures.next_repair != FOREVER):
                now = min(now, failures.next_time)
        yield [*settled, *leases.values()]

    def _hear_from_hosts(self, now: int) -> None:
        while self._reports[0][0] == now:
            _, _, action, error = heappop(self._reports)
            self._report(action, error)
        if self._failures:
            self._failures.bring_about(now)
        self._act(now)

    def _repeat_history(self, replay: Script, now: int) -> None:
        """As in the daemon, all that is due is done before each call, and the queue moves after it."""
        for lease in replay.hasten_changes():
            self._expect_exit(lease)
        if replay.next_time <= now and not self._is_anything_due(now):
            if changed := replay.tell_next():
                self._expect_exit(changed)
            self._manager.serve_queue()
        self._act(now)

    def _is_anything_due(self, now: int) -> bool:
        times = self._manager.next_wakeup(), self._reports[0][0], self._exits[0][0]
        return any(time is not None and time <= now for time in times)

    def _exited(self, now: int) -> list[Lease]:
        exits, exited = self._exits, []
        while exits[0][0] == now:
            lease = self._leases.get(heappop(exits)[1])
            if lease and self._exit_time(lease) == now and lease not in exited:
                exited.append(lease)
        return exited

    def _act(self, now: int) -> None:
        while self._actions:
            for action in self._manager.take_actions():
                end, error = self._hosts.perform(action, now)
                if end > now:
                    heappush(self._reports, (end, next(self._order), action, error))
                else:
                    self._report(action, error)

    def _report_as_a_daemon(self, action: Action, error: str) -> None:
        """A daemon serves its queue after each report, and a simulation once for all of a second's."""
        self._manager.report(action, error)
        self._manager.serve_queue()
        if lease := self._leases.get(action.lease_id):
            self._expect_exit(lease)

    def _expect_exit(self, lease: Lease) -> None:
        if (time := self._exit_time(lease)) is not None:
            heappush(self._exits, (time, lease.id))


def exit_time(lease: Lease) -> int | None:
    """When a running lease's guests will be through, if that is before the time that it asked for is up."""
    run, runtime = lease.run, lease.request.runtime
    if not run or run.phase != "running" or run.started is None or runtime is None:
        return None
    if lease.request.on_poweroff in ("keep", "restart"):
        return None
    if pace := lease.pace:
        needed = pace.work * runtime / lease.request.duration
        return max(pace.since, pace.time_for(needed)) if needed < pace.work and pace.speed else None
    spare = lease.work * (lease.request.duration - runtime) // lease.request.duration
    return run.started + lease.work_left - spare if spare > 0 else None
