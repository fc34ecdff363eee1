"""A mean over seeds, with its confidence interval."""

from collections.abc import Sequence
from functools import cache
from math import cos, pi, sin, sqrt, tan
from statistics import fmean, stdev
from typing import NamedTuple

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    mean: float
    margin: float | None  # half the width of the interval; one run has none
    runs: int


def estimate_of(amounts: Sequence[float]) -> Estimate | None:
    if (count := len(amounts)) < 2:
        return Estimate(amounts[0], None, 1) if amounts else None
    return Estimate(fmean(amounts), students_t(count - 1) * stdev(amounts) / sqrt(count), count)


@cache
def students_t(freedom: int) -> float:
    """The critical value, by bisection on the angle in Abramowitz and Stegun's series 26.7.3 and 26.7.4."""
    low, high = 0.0, pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        term, series = cos(angle) if freedom % 2 else 1.0, 0.0
        for power in range(freedom % 2, freedom - 1, 2):
            series, term = series + term, term * cos(angle) ** 2 * (power + 1) / (power + 2)
        within = 2 / pi * (angle + sin(angle) * series) if freedom % 2 else sin(angle) * series
        low, high = (angle, high) if within < CONFIDENCE else (low, angle)
    return sqrt(freedom) * tan(low)
