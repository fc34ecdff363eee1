"""Finds how much of a refused change would fit."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence

from haizead.slots.effort import Effort


def most_that_fits(
    fits: Callable[[int], bool], effort: Effort, amounts: range, guesses: Sequence[int], likely: Sequence[int] = ()
) -> int | None:
    """Tries the `guesses` whatever they cost. Then, while effort is left, it bisects the `likely` answers, then all."""
    most, too_much = amounts.start - 1, amounts.stop

    def attempt(amount: int) -> None:
        nonlocal most, too_much
        if most < amount < too_much:
            most, too_much = (amount, too_much) if fits(amount) else (most, amount)

    for guess in guesses:
        attempt(max(amounts.start, min(guess, amounts.stop - 1)))
    for candidates in (likely, amounts):
        if (left := _between(candidates, most, too_much)) and effort.allows_more():
            attempt(left[0])  # most often nothing more fits
        while (left := _between(candidates, most, too_much)) and effort.allows_more():
            attempt(left[len(left) // 2])
    return most if most in amounts else None


def _between(amounts: Sequence[int], low: int, high: int) -> Sequence[int]:
    return amounts[bisect_right(amounts, low) : bisect_left(amounts, high)]
