"""Bounds the searching that one command may do, in steps of work, so that the same input gives the same schedule."""

# A step is about as much work as looking at one booking.
COMMAND_STEPS = 120_000
OFFER_STEPS = 60_000


class Effort:
    """All work on the slot table is counted. Work that can be done without asks first, however deep it is nested."""

    def __init__(self) -> None:
        self.spent = 0
        self.denials = 0  # a search during which this stays the same would go the same way with any larger budget
        self._limit = COMMAND_STEPS

    def renew(self) -> None:
        self._limit = self.spent + COMMAND_STEPS

    def top_up(self) -> None:
        """For working out what to offer instead, after a search that may have used up everything."""
        self._limit = max(self._limit, self.spent + OFFER_STEPS)

    def allows_more(self) -> bool:
        if self.spent < self._limit:
            return True
        self.denials += 1
        return False
