"""Running totals of money and of the auction's results."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from haizead.model.journal import Journal
from haizead.model.lease import Lease


class Ledger:
    def __init__(self, totals: Mapping[str, float], journal: Journal) -> None:
        self._journal = journal
        self.totals: Counter[str] = Counter()
        self._add(totals)

    def note_settled(self, lease: Lease) -> None:
        """What was missed is known only for leases that have a bid."""
        bid, price = lease.request.bid, lease.bill.price or 0
        if lease.bill.charge:
            self._add({"revenue": lease.bill.charge, "surcharge": 0 if lease.was_let_down else lease.bill.surcharge})
        if lease.state == "done":
            undercharge = 0 if bid is None or lease.bill.price is None else bid - price
            self._add({"welfare": bid or 0, "undercharging": undercharge})
        elif lease.state == "rejected":
            self._add({"refusals" if lease.outcome == "too dear" else "rejections": bid or 0})
        self._add({"winners": lease.outcome == "won", "misses": lease.outcome == "missed"})

    def note_round(self, free_shares: Mapping[str, float]) -> None:
        self._add({"rounds": 1} | {f"free {name}": share for name, share in free_shares.items()})

    def figures(self) -> dict[str, Any]:
        totals = self.totals
        figures: dict[str, Any] = {name: round(totals[name], 6) for name in ("revenue", "surcharge", "welfare")}
        missed = "undercharging", "rejections", "refusals"
        figures["missed_revenue"] = {name: round(totals[name], 6) for name in missed}
        if totals["rounds"] or totals["misses"]:
            free = {name[5:]: total / totals["rounds"] for name, total in totals.items() if name.startswith("free ")}
            figures["auction"] = {name: totals[name] for name in ("rounds", "winners", "misses")}
            figures["auction"]["mean_remaining_capacity"] = free
        return figures

    def _add(self, amounts: Mapping[str, Any]) -> None:
        self._journal.save(self.totals)
        for name, amount in amounts.items():
            self.totals[name] += amount
