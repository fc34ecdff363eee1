"""Leases with a bid and a deadline compete in rounds. A winner starts at once, as an accepted deadline lease."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from haizead import plugins
from haizead.model.booking import FOREVER
from haizead.model.lease import Lease
from haizead.model.resources import Resources
from haizead.model.run import Run
from haizead.policies.policy_runner import describe
from haizead.scheduler.placement.placer import Placer
from haizead.scheduler.placement.policy_views import free_now
from haizead.scheduler.planning.deadline_planner import latest_start
from haizead.scheduler.planning.promise_booker import PromiseBooker
from haizead.scheduler.planning.staging import ImageStager
from haizead.scheduler.running.runner import Runner
from haizead.scheduler.running.teardown import Teardown
from haizead.scheduler.state.component import Component

ROUNDS_REMEMBERED = 20
MAX_REPACKED = 200
MISSED = "It won no round of the auction in time to finish by its deadline."
TOO_LATE = "No round of the auction falls between its earliest start and the last that would meet its deadline."


class Round(NamedTuple):
    time: int
    bids: list[Lease]  # as they were ranked
    winners: list[Lease]
    left_free: Resources  # of the whole site


class Auction(Component):
    _placer: Placer
    _stager: ImageStager
    _booker: PromiseBooker
    _teardown: Teardown
    _runner: Runner
    opened: int | None
    last_round: int
    recent: deque[tuple[int, float, float]]  # (round, amount, share x seconds)
    next_round: int = FOREVER  # while there are bidders
    _observer: Callable[[Round], None] | None = None

    @property
    def _interval(self) -> int:
        return self._state.settings.auction_round

    def report_to(self, observer: Callable[[Round], None]) -> None:
        self._observer = observer

    def takes(self, lease: Lease) -> bool:
        return lease.traits.has_deadline and lease.request.bid is not None and "ranking" in self._state.policies.roles

    def has_no_round_for(self, lease: Lease) -> bool:
        return self.takes(lease) and self._is_too_late(lease, self.first_round(lease))

    def first_round(self, lease: Lease) -> int:
        """The first in which it may start."""
        after = max(self._state.now, self.last_round + 1, (lease.request.start or 0) - self._state.settings.boot_time)
        return -(-after // self._interval) * self._interval

    def _is_too_late(self, lease: Lease, round_time: int) -> bool:
        return round_time + self._state.settings.boot_time > latest_start(lease)

    def enter(self, lease: Lease) -> None:
        self._state.queue.add_bidder(lease)
        self._state.journal.set(self, "next_round", min(self.next_round, self.first_round(lease)))

    def note_change(self, lease: Lease) -> None:
        if lease.id in self._state.queue.bidders:
            self.enter(lease)

    def note_arrival(self, lease: Lease) -> None:
        bid, round_time = self._bid(lease), -(-self._state.now // self._interval) * self._interval
        self._save()
        self.recent.append((round_time, bid.amount, bid.share * bid.seconds))
        self.opened = round_time if self.opened is None else self.opened
        self.enter(lease)

    def hold_round(self) -> None:
        state = self._state
        self._save()
        self.last_round = state.now
        entrants = [lease for lease in state.queue.bidders.values() if state.first_start >= (lease.request.start or 0)]
        entrants = [lease for lease in entrants if not self._is_too_late(lease, state.now)]
        winners: list[tuple[Lease, Run]] = []
        if "ranking" in state.policies.roles:
            order = state.policies.order("ranking", list(map(self._bid, entrants)), self._market())
        else:
            order = iter(range(len(entrants)))  # bidders outlive the setting
        ranked = []
        for position in order:
            ranked.append(entrants[position])
            self._try(entrants[position], winners)
        free = state.site.packing.unpack(state.table.present.free)
        state.accounts.ledger.note_round({name: amount / state.site.totals[name] for name, amount in free})
        if self._observer:
            self._observer(Round(state.now, [*dict.fromkeys(ranked + entrants)], [lease for lease, _ in winners], free))
        for lease, run in winners:
            state.queue.remove(lease)
            lease.annotate(outcome="won")
            self._runner.launch(lease, run)
        self._close_round()

    def _save(self) -> None:
        self._state.journal.save(vars(self))
        self._state.journal.save(self.recent)

    def _close_round(self) -> None:
        state, following = self._state, (self._state.now // self._interval + 1) * self._interval
        self.next_round = FOREVER
        for lease in list(state.queue.bidders.values()):
            chance = max(following, self.first_round(lease))
            if self._is_too_late(lease, chance):
                lease.annotate(outcome="missed")
                self._teardown.end(lease, "rejected", MISSED)
            else:
                self.next_round = min(self.next_round, chance)

    def _try(self, lease: Lease, winners: list[tuple[Lease, Run]]) -> None:
        state, starts = self._state, [self._state.first_start]
        if image := self._stager.image_of(lease):
            # Not the link's whole backlog: a later round may have better bids for it.
            hosts = state.overheads.estimate(lease.demand).hosts
            ready, length = self._stager.soonest_end(image, hosts), state.overheads.transfer_seconds(image, hosts)
            starts += [ready + state.settings.boot_time] if ready - length < state.now + self._interval else []
        for start in (start for start in starts if start <= latest_start(lease)):
            run = self._booker.run_for(lease, start)
            if self._booker.book(lease, run, preempt=False, move=False) or self._repack(lease, run, winners):
                winners.append((lease, run))
                return

    def _repack(self, lease: Lease, run: Run, winners: list[tuple[Lease, Run]]) -> bool:
        """Places the round's winners again, with the newcomer, largest first."""
        state, table, booking = self._state, self._state.table, run.booking
        if not winners or "ranking" not in state.policies.roles or self._stager.image_of(lease):
            return False
        fits_by_totals = table.totals_fit(booking.demand.total, booking.start, booking.end)
        if not fits_by_totals or not state.policies.has_flag("ranking", "packs"):
            return False
        others = [placed.booking for other, placed in winners[-MAX_REPACKED:] if not self._stager.image_of(other)]
        avoid, share = self._booker.stuck_hosts(booking), state.site.dominant_share
        with state.journal.trial() as trial:
            for held in others:
                table.remove(held)
            for held in sorted([*others, booking], key=lambda each: -share(each.demand.total) / each.demand.vms):
                held.placement = ()
                if not self._placer.place(held, avoid, repack=False):
                    return False
            trial.keep()
        return True

    def _bid(self, lease: Lease) -> plugins.Bid:
        site, request = self._state.site, lease.request
        assert request.bid is not None
        assert request.deadline is not None
        share = site.dominant_share(lease.demand.total)
        seconds = self._state.overheads.hold_lengths(lease)[0]
        return plugins.Bid(
            lease=describe(lease), amount=request.bid, seconds=seconds, share=share,
            latest_start=latest_start(lease), deadline=request.deadline,
        )  # fmt: skip

    def _market(self) -> plugins.Market:
        now, memory = self._state.now, ROUNDS_REMEMBERED * self._interval
        while self.recent and self.recent[0][0] <= now - memory:
            self.recent.popleft()
        window = min(memory, now - min(now, now if self.opened is None else self.opened) + self._interval)
        recent = tuple(plugins.PastBid(amount=amount, use=use) for _, amount, use in self.recent)
        return plugins.Market(now=now, window=window, recent=recent, free=partial(free_now, self._state))
