"""Leases with a bid and a deadline compete in rounds. A winner starts at once, as an accepted deadline lease."""

from collections import deque
from functools import partial

from haizead import plugins
from haizead.model.booking import FOREVER
from haizead.model.lease import Lease, Run
from haizead.policies.door import describe
from haizead.scheduler.planning.booker import Booker
from haizead.scheduler.planning.deadlines import latest_start
from haizead.scheduler.planning.plan import Plan
from haizead.scheduler.planning.site_view import free_now
from haizead.scheduler.planning.staging import Stager
from haizead.scheduler.running.runner import Runner

ROUNDS_REMEMBERED = 20
MAX_REPACKED = 200
MISSED = "It won no round of the auction in time to finish by its deadline."
TOO_LATE = "No round of the auction falls between its earliest start and the last that would meet its deadline."


class Auction:
    def __init__(self, plan: Plan, runner: Runner, booker: Booker, stager: Stager) -> None:
        self._plan = plan
        self._runner = runner
        self._booker = booker
        self._stager = stager
        self._interval = plan.settings.auction_round
        self._bids: dict[int, plugins.Bid] = {}
        self._next_round = FOREVER
        self.last_round = -1
        self.opened: int | None = None
        self.recent: deque[tuple[int, float, float]] = deque()  # (round, amount, share x seconds)

    def takes(self, lease: Lease) -> bool:
        return (
            "ranking" in self._plan.policies.roles
            and lease.request.kind == "deadline"
            and lease.request.bid is not None
        )

    def first_round(self, lease: Lease) -> int:
        """The first in which it may start."""
        after = max(self._plan.now, self.last_round + 1, (lease.request.start or 0) - self._plan.settings.boot_time)
        return -(-after // self._interval) * self._interval

    def is_too_late(self, lease: Lease, round_time: int) -> bool:
        return round_time + self._plan.settings.boot_time > latest_start(lease)

    def enter(self, lease: Lease) -> None:
        self._plan.bidders[lease.id] = lease
        self._next_round = min(self._next_round, self.first_round(lease))

    def note_change(self, lease: Lease) -> None:
        if lease.id in self._plan.bidders:
            self.enter(lease)

    def note_arrival(self, lease: Lease) -> None:
        bid, round_time = self._bid(lease), -(-self._plan.now // self._interval) * self._interval
        self.recent.append((round_time, bid.amount, bid.share * bid.seconds))
        self.opened = round_time if self.opened is None else self.opened

    def next_round(self) -> int:
        return self._next_round if self._plan.bidders else FOREVER

    def hold_round_if_due(self) -> None:
        plan = self._plan
        if not plan.bidders or self._next_round > plan.now:
            return
        self.last_round = plan.now
        entrants = [lease for lease in plan.bidders.values() if self._first_start() >= (lease.request.start or 0)]
        entrants = [lease for lease in entrants if not self.is_too_late(lease, plan.now)]
        self._bids = {lease.id: self._bid(lease) for lease in entrants}
        winners: list[tuple[Lease, Run]] = []
        if "ranking" in plan.policies.roles:
            order = plan.policies.order("ranking", list(self._bids.values()), self._market())
        else:
            order = iter(range(len(entrants)))  # bidders outlive the setting
        for position in order:
            self._try(entrants[position], winners)
        plan.ledger.note_round(self._free_shares())
        for lease, run in winners:
            plan.touch(lease)
            del plan.bidders[lease.id]
            lease.outcome = "won"
            self._runner.launch(lease, run)
        self._close_round()

    def _close_round(self) -> None:
        plan, following = self._plan, (self._plan.now // self._interval + 1) * self._interval
        self._next_round = FOREVER
        for lease in list(plan.bidders.values()):
            chance = max(following, self.first_round(lease))
            if self.is_too_late(lease, chance):
                plan.touch(lease)
                lease.outcome = "missed"
                self._runner.exits.end(lease, "rejected", MISSED)
            else:
                self._next_round = min(self._next_round, chance)

    def _first_start(self) -> int:
        return self._plan.now + self._plan.settings.boot_time

    def _try(self, lease: Lease, winners: list[tuple[Lease, Run]]) -> None:
        plan, start = self._plan, self._first_start()
        starts = [start]
        if image := self._stager.image_of(lease):
            # Not the link's whole backlog: a later round may have better bids for it.
            ready = self._stager.soonest_end(image, plan.overheads.typical(lease.demand).hosts)
            length = plan.overheads.transfer_seconds(image, plan.overheads.typical(lease.demand).hosts)
            starts += [ready + plan.settings.boot_time] if ready - length < plan.now + self._interval else []
        for start in (start for start in starts if start <= latest_start(lease)):
            run = self._booker.run_for(lease, start)
            if self._booker.book(lease, run, preempt=False, move=False) or self._repack(lease, run, winners):
                winners.append((lease, run))
                return

    def _repack(self, lease: Lease, run: Run, winners: list[tuple[Lease, Run]]) -> bool:
        """Places the round's winners again, with the newcomer, largest first."""
        plan, table, booking = self._plan, self._plan.table, run.booking
        if (
            not winners
            or self._stager.image_of(lease)
            or table.totals_fit_until(booking.demand.total, booking.start, booking.end) < booking.end
        ):
            return False
        if "ranking" not in plan.policies.roles or not plan.policies.has_flag("ranking", "packs"):
            return False
        others = [
            (other, placed.booking) for other, placed in winners[-MAX_REPACKED:] if not self._stager.image_of(other)
        ]
        avoid = self._booker.stuck_hosts(booking)
        with plan.journal.trial() as trial:
            for _, held in others:
                table.remove(held)
            for _, held in sorted(
                [*others, (lease, booking)], key=lambda pair: -self._bids[pair[0].id].share / pair[0].demand.vms
            ):
                held.placement = ()
                if not plan.placer.place(held, avoid, repack=False):
                    return False
            trial.keep()
        return True

    def _bid(self, lease: Lease) -> plugins.Bid:
        site, request = self._plan.site, lease.request
        assert request.bid is not None
        assert request.deadline is not None
        share = site.dominant_share(lease.demand.total)
        seconds = self._plan.overheads.hold_lengths(lease)[0]
        return plugins.Bid(
            lease=describe(lease), amount=request.bid, seconds=seconds, share=share,
            latest_start=latest_start(lease), deadline=request.deadline,
        )  # fmt: skip

    def _market(self) -> plugins.Market:
        now, memory = self._plan.now, ROUNDS_REMEMBERED * self._interval
        while self.recent and self.recent[0][0] <= now - memory:
            self.recent.popleft()
        window = min(memory, now - min(now, now if self.opened is None else self.opened) + self._interval)
        recent = tuple(plugins.PastBid(amount=amount, use=use) for _, amount, use in self.recent)
        return plugins.Market(now=now, window=window, recent=recent, free=partial(free_now, self._plan))

    def _free_shares(self) -> dict[str, float]:
        site = self._plan.site
        return {name: amount / site.totals[name] for name, amount in site.packing.unpack(self._plan.table.present.free)}
