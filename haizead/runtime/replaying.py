"""Brings a copy of the manager up to date, by telling it all that the manager has been told since it was taken."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from haizead.manager import Manager
from haizead.model.actions import Action
from haizead.model.hostset import NO_HOSTS, HostSet
from haizead.model.lease import Lease
from haizead.model.outage import Health


class _StandIn:
    """Passes on all but these methods."""

    def __init__(self, real: object, **methods: Callable[..., None]) -> None:
        self._real = real
        vars(self).update(methods)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


class CallRecorder(_StandIn):
    """Stands in for a manager that gets no commands meanwhile, and notes what goes in and what comes out."""

    def __init__(self, manager: Manager) -> None:
        super().__init__(manager)
        self.manager = manager
        self.hosts = _StandIn(manager.hosts, set_aside=self._set_aside, set_health=self._set_health)
        self.control = _StandIn(manager.control, guests_vanished=self._guests_vanished)
        self._inputs: list[tuple[Callable[[Manager], None], Action | None]] = []  # with any action that it concludes
        self._asked: set[Action] = set()
        self._changed: dict[int, Lease] = {}

    def advance(self, now: int, exited: Iterable[Lease] = ()) -> None:
        ids, wakeup = [lease.id for lease in exited], self.manager.next_wakeup()
        if ids or now > self.manager.now or (wakeup is not None and wakeup <= now):
            self._tell(lambda manager: manager.advance(now, _live(manager, ids)))

    def report(self, action: Action, error: str = "", time: int | None = None, culprits: HostSet = NO_HOSTS) -> None:
        self._tell(lambda manager: manager.report(action, error, time, culprits), action)

    def take_actions(self) -> list[Action]:
        self._asked.update(actions := self.manager.take_actions())
        return actions

    def take_changes(self) -> list[Lease]:
        changed = self.manager.take_changes()
        self._changed |= {lease.id: lease for lease in changed}
        return changed

    def replay_on(self, copy: Manager, pending: Collection[Action]) -> tuple[list[Lease], list[Action]] | None:
        """Returns the leases to store and the actions to send, or None if the copy would have done otherwise."""
        copy.advance(copy.now)
        asked = dict.fromkeys(copy.take_actions(), True)  # and whether it is still in hand
        for tell, concluded in self._inputs:
            if concluded and asked.get(concluded):
                asked[concluded] = False
            elif concluded in self._asked:
                return None
            tell(copy)
            asked |= dict.fromkeys(copy.take_actions(), True)
        copy.disks.take_news()  # the manager has told it
        changed = {lease.id: lease for lease in copy.take_changes()}
        for old in self._changed.values():
            new = changed.pop(old.id, None) or copy.leases.get(old.id)
            if not new or new.history[: len(old.history)] != old.history or (old.settled and not new.settled):
                return None
            new.set_notes(warned_of=old.notes.warned_of)
            if not old.settled:
                changed[new.id] = new
        if not self._asked <= asked.keys():
            return None
        return [*changed.values()], [action for action, in_hand in asked.items() if in_hand and action not in pending]

    def _set_aside(self, host: HostSet, reason: str | None) -> None:
        self._tell(lambda manager: manager.hosts.set_aside(host & manager.site.hosts, reason))

    def _guests_vanished(self, lease: Lease) -> None:
        def tell(manager: Manager) -> None:
            for each in _live(manager, [lease.id]):
                manager.control.guests_vanished(each)

        self._tell(tell)

    def _set_health(self, hosts: HostSet, health: Health) -> None:
        self._tell(lambda manager: manager.hosts.set_health(hosts & manager.site.hosts, health))

    def _tell(self, tell: Callable[[Manager], None], concluded: Action | None = None) -> None:
        self._inputs.append((tell, concluded))
        tell(self.manager)


def _live(manager: Manager, ids: list[int]) -> list[Lease]:
    return [manager.leases[key] for key in ids if key in manager.leases]
