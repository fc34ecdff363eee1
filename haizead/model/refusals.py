"""How the manager refuses a command."""


class ChangeRefusedError(Exception):
    """Nothing has changed. The rest of the change would fit with any one of these that is set."""

    moves = False
    was_cut_short = False  # so more may fit than is offered
    longest: int | None = None
    most_vms: int | None = None
    earliest_start: int | None = None


class DisksRefusedError(Exception):
    """Nothing has changed."""
