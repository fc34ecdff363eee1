"""The built-in guess at how long a lease will really run."""

from haizead.plugins import Lease

MOST_USERS = 1000  # the latest, since the daemon stores all of a policy's state when it changes


class Recent:
    """The mean of the user's last two run times (Tsafrir, Etsion and Feitelson, 2007)."""

    learns_only_by_observing = True

    def __init__(self) -> None:
        self.state: dict[str, list[int]] = {}

    def predict(self, lease: Lease) -> float | None:
        runtimes = self.state.get(_owner_of(lease))
        return sum(runtimes) / len(runtimes) if runtimes else None

    def observe(self, lease: Lease, runtime: int, state: str) -> None:
        if runtime and state != "failed":
            owner = _owner_of(lease)
            self.state[owner] = [*self.state.pop(owner, [])[-1:], runtime]
            if len(self.state) > MOST_USERS:
                del self.state[next(iter(self.state))]


def _owner_of(lease: Lease) -> str:
    return f"user {lease.user}" if lease.user else f"project {lease.project}"
