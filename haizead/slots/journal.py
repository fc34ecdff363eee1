"""Transactions: a change of several steps happens whole or not at all."""

from collections.abc import Callable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class RollbackError(Exception):
    """Undoing has failed, so what was being changed is in no known state."""


class Journal:
    """While a trial is open, whatever changes something notes here how to change it back."""

    def __init__(self) -> None:
        self.open_trials = 0
        self.undo_steps: list[Callable[[], object]] = []

    def trial(self) -> "Trial":
        """A `with` block that is undone on leaving, unless `keep` was called. Trials nest."""
        return Trial(self)

    def on_undo(self, step: Callable[[], object]) -> None:
        if self.open_trials:
            self.undo_steps.append(step)

    def set(self, target: object, attribute: str, value: object) -> None:
        old = getattr(target, attribute)
        if old is not value:
            self.on_undo(lambda: setattr(target, attribute, old))
            setattr(target, attribute, value)

    def put(self, mapping: dict[Key, Value], key: Key, value: Value) -> None:
        """Adds an entry, unless the key has one."""
        if key not in mapping:
            mapping[key] = value
            self.on_undo(lambda: mapping.pop(key, None))

    def delete(self, mapping: dict[Key, Value], key: Key) -> None:
        value = mapping.pop(key)
        self.on_undo(lambda: mapping.setdefault(key, value))


class Trial:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._first_step = len(journal.undo_steps)
        self._kept = False

    def keep(self) -> None:
        self._kept = True

    def __enter__(self) -> "Trial":
        self._journal.open_trials += 1
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        journal = self._journal
        still_open = journal.open_trials - 1
        if error_type or not self._kept:
            journal.open_trials = 0  # undoing is not itself noted
            while len(journal.undo_steps) > self._first_step:
                journal.undo_steps.pop()()
        elif not still_open:
            journal.undo_steps.clear()
        journal.open_trials = still_open
