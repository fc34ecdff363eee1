"""The actions that leases have in hand: asks for them, and says what is to be done about their outcomes."""

from haizead.model.actions import Action, Verb
from haizead.model.booking import Placement
from haizead.model.lease import Lease, Run, Step

ATTEMPTS = 3  # but a stop is tried until it works
LONGEST_RETRY_PAUSE_S = 60


class Errands:
    def __init__(self) -> None:
        self.in_hand: dict[int, Action] = {}
        self.untaken: list[Action] = []

    def ask(self, verb: Verb, lease: Lease, run: Run, until: int, source: Placement = ()) -> None:
        self._add(Action(verb, lease.id, len(lease.runs), 0, run.failures, run.booking.placement, source, until))

    def ask_step(self, lease: Lease, run: Run, step: Step, now: int) -> None:
        """A step that was under way before a restart goes on, and one that failed starts from nothing."""
        if step.began is None:
            step.began = now
        until = (now if run.failures else step.began) + step.end - step.start
        number = run.steps.index(step)
        self._add(
            Action(step.kind, lease.id, len(lease.runs), number, run.failures, step.placement, step.source, until)
        )

    def conclude(self, action: Action) -> bool:
        """False for a report that is stale or repeated."""
        in_hand = self.in_hand.get(action.lease_id)
        if in_hand is not action and in_hand != action:
            return False
        del self.in_hand[action.lease_id]
        return True

    def _add(self, action: Action) -> None:
        if action.lease_id not in self.in_hand:
            self.in_hand[action.lease_id] = action
            self.untaken.append(action)


def retry_pause(failures: int) -> int:
    return min(1 << min(failures - 1, 10), LONGEST_RETRY_PAUSE_S)
