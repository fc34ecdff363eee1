"""What a transaction needs besides the journal: backups of the state that is changed outside trials."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from haizead.model.lease import Lease
from haizead.slots.journal import Journal, RollbackError

Restore = Callable[[], object]

_CONTAINERS = list, dict, set, deque


class Checkpoint:
    """A command touches few of the leases, so each is backed up just before its first change."""

    def __init__(self, journal: Journal, leases: dict[int, Lease]) -> None:
        self._journal = journal
        self._leases = leases
        self._backed_up: set[int] = set()
        self._is_rolling_back = False
        self.is_open = False

    @contextmanager
    def transaction(self, owners: Iterable[object], restore_the_rest: Restore) -> Iterator[None]:
        """If the block raises, the leases and the attributes of `owners` are left as they were."""
        assert not self.is_open, "transactions do not nest"
        restores = [_backup(owner, but_for=self._leases) for owner in owners]
        self.is_open, cause = True, None
        try:
            with self._journal.trial() as trial:
                try:
                    yield
                    trial.keep()
                except BaseException as error:
                    self._is_rolling_back, cause = True, error
            if cause:
                in_order = sorted(self._leases.items())
                self._leases.clear()
                self._leases.update(in_order)
                for restore in (*restores, restore_the_rest):
                    restore()
        except Exception as error:
            raise RollbackError("the scheduler's state could not be put back") from error
        finally:
            self.is_open = self._is_rolling_back = False
            self._backed_up.clear()
        if cause:
            raise cause

    def back_up(self, lease: Lease) -> None:
        if not self.is_open or lease.id in self._backed_up:
            return
        self._backed_up.add(lease.id)
        restores = [_backup(part) for part in _parts_of(lease) if part]
        was_live = lease.id in self._leases

        def undo() -> None:
            # A trial within the transaction undoes its own changes, and may mean some to stay.
            self._backed_up.discard(lease.id)
            if self._is_rolling_back:
                for restore in restores:
                    restore()
                if was_live:
                    self._leases[lease.id] = lease
                else:
                    self._leases.pop(lease.id, None)

        self._journal.on_undo(undo)


def _parts_of(lease: Lease) -> Iterator[object]:
    yield from (lease, lease.pace, lease.future_booking)
    for run in (*lease.runs, *lease.later_runs):
        yield from (run, run.booking, *run.steps)


def _backup(owner: Any, but_for: object = None) -> Restore:
    """Of its attributes, and of what is in those that are containers. Others may hold these, so they are refilled."""
    values = [(name, getattr(owner, name)) for name in getattr(owner, "__slots__", None) or vars(owner)]
    contents = [(value, value.copy()) for _, value in values if isinstance(value, _CONTAINERS) and value is not but_for]

    def restore() -> None:
        for name, value in values:
            setattr(owner, name, value)
        for container, content in contents:
            container.clear()
            (container.update if isinstance(container, dict | set) else container.extend)(content)

    return restore
