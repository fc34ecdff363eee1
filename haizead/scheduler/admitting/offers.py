"""Finds how much of a refused change would fit."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence

from haizead.slots.effort import Effort


def most_that_fits(
    fits: Callable[[int], bool], effort: Effort, amounts: range, sure: int, likely: Sequence[int] = ()
) -> int | None:
    """Tries what is all but `sure` first, then the `likely` answers, in order, and then any, while effort is left."""
    effort.top_up()
    most, too_much = amounts.start - 1, amounts.stop

    def attempt(amount: int) -> None:
        nonlocal most, too_much
        if most < amount < too_much:
            most, too_much = (amount, too_much) if fits(amount) else (most, amount)

    attempt(max(amounts.start, min(sure, amounts.stop - 1)))
    for candidates in (likely, amounts):
        if too_much - most > 1 and effort.allows_more():
            attempt(most + 1)
        while (left := _between(candidates, most, too_much)) and effort.allows_more():
            attempt(left[len(left) // 2])
    return most if most in amounts else None


def _between(amounts: Sequence[int], low: int, high: int) -> Sequence[int]:
    return amounts[bisect_right(amounts, low) : bisect_left(amounts, high)]
