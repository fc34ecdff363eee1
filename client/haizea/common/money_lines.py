"""The figures of money and of the auction, as lines for a terminal."""

from collections.abc import Mapping
from typing import Any


def money_lines(figures: Mapping[str, Any]) -> dict[str, str]:
    """By label. Those that would only say zero are left out."""
    lines = {}
    if figures["revenue"]:
        lines["Revenue"] = f"{figures['revenue']:,.2f} ({figures['surcharge']:,.2f} in surcharges)"
    if any(missed := figures["missed_revenue"].values()):
        lines["Missed revenue"] = "{:,.2f} by undercharging, {:,.2f} by rejections, {:,.2f} by refusals".format(*missed)
    if figures["welfare"]:
        lines["Welfare"] = f"{figures['welfare']:,.2f}"
    if auction := figures.get("auction"):
        lines["Auction"] = (
            f"{auction['winners']:,} won, {auction['misses']:,} missed; rounds held: {auction['rounds']:,}"
        )
        if free := auction["mean_remaining_capacity"]:
            lines["Free after a round"] = ", ".join(f"{share:.1%} of {name}" for name, share in free.items())
    return lines
