"""Goes through the queue: starts what fits, and keeps room for the first leases that do not."""

from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from operator import attrgetter

from haizead.model.booking import FOREVER, Booking
from haizead.model.lease import Lease, Run
from haizead.model.resources import Vector
from haizead.model.settings import UNLIMITED
from haizead.scheduler.planning.plan import Plan, queue_key
from haizead.scheduler.queueing.adjuster import Adjuster
from haizead.scheduler.queueing.order import reorder_queue
from haizead.scheduler.queueing.quota_line import QuotaLine
from haizead.scheduler.queueing.starter import Starter, Terms
from haizead.scheduler.running.runner import Runner

# A future booking goes by estimates. When its lease cannot start after all, it waits this long or for a change.
RETRY_PAUSE_S = 30


class Backfiller:
    """One loop serves every kind of backfilling, which differ only in how many future bookings they allow."""

    def __init__(self, plan: Plan, runner: Runner, starter: Starter, adjuster: Adjuster) -> None:
        self._plan = plan
        self._runner = runner
        self._starter = starter
        self._adjuster = adjuster
        self._conservative = plan.settings.future_bookings == UNLIMITED
        self._untried: deque[Lease] = deque()
        self._unsorted = False
        self._unadjusted: list[Lease] = []  # leases with a run that could be better, the oldest last
        self._bookings_left = self._first_allowance = plan.settings.future_bookings
        self._starts_left = UNLIMITED  # until the part of the queue that a policy has ordered may be used up
        self._quota_line = QuotaLine(plan)
        self._blocked = False  # without backfilling, nobody passes a lease that does not fit
        self._next_due = FOREVER
        self._terms = Terms()
        self._least = plan.site.packing.pack((("cpu", 1), ("memory", 1)))  # that any lease needs

    def parts(self) -> list[object]:
        """All that a pass over the queue keeps its place in."""
        return [self, self._quota_line]

    def notice(self, lease: Lease) -> None:
        """A newcomer is tried on its own: with no room freed, those ahead of it would fail again."""
        self._untried.append(lease)
        self._unsorted = self._plan.settings.backfill_order == "shortest"

    def next_wakeup(self) -> int:
        plan, occupancy = self._plan, self._runner.occupancy
        if (plan.queue or plan.adjustable) and (plan.queue_may_move or self._untried):
            return plan.now + occupancy.is_clearing(plan.now)
        if occupancy.overdue and self._next_due <= plan.now + 1:
            return FOREVER  # it waits for hosts to be cleared, and their report will wake us
        return self._next_due if plan.future_booked else FOREVER

    def serve(self, most_leases: int) -> None:
        """Tries that many leases at most; the next call goes on from there."""
        plan, occupancy = self._plan, self._runner.occupancy
        if occupancy.overdue and occupancy.is_clearing(plan.now):
            return
        if plan.queue_may_move or self._next_due <= plan.now:
            self._start_over()
        if not self._untried and not self._unadjusted:
            return
        may_pass = plan.settings.future_bookings
        while self._untried and most_leases and not self._blocked and (self._bookings_left or not may_pass):
            if self._unsorted and self._conservative and self._bookings_left < self._first_allowance:
                self._sort_untried()
            lease = self._untried.popleft()
            if lease.waiting:
                if self._unadjusted:
                    self._adjust_those_before(lease.queue_key)
                self._start_or_book(lease)
                most_leases -= 1
        if self._blocked:
            self._untried.clear()
        if self._unadjusted and (most_leases or not self._untried):
            self._adjust_those_before((FOREVER, 0))
        if most_leases and self._untried:
            if plan.site.quotas.guards:
                self._serve_the_booked()
            self._backfill(most_leases)

    def waits_for_hosts(self, lease: Lease) -> bool:
        """Whether the lease can never start while hosts stay out of use. Then it holds nobody up."""
        if not self._plan.table.outages:
            return False
        with self._plan.journal.trial():
            return not lease.future_booking and not self._keep_room(lease, self._plan.now)

    def _serve_the_booked(self) -> None:
        """Room that was kept for a lease at its quota can lie beyond the usual number of bookings."""
        for lease in [lease for lease in self._untried if lease.future_booking]:
            if self._untried:
                self._untried.remove(lease)
                self._start_or_book(lease)

    def _backfill(self, most_leases: int) -> None:
        if self._unsorted:
            self._sort_untried()
        waiting = iter(self._untried)  # `_launch` ends a pass by replacing `_untried` with an empty one
        while most_leases and self._untried and (tried := self._start_one_of(waiting, most_leases)):
            most_leases -= tried
        if most_leases:
            self._untried.clear()
        elif self._untried:
            self._untried = deque(waiting)

    def _start_one_of(self, waiting: Iterator[Lease], most_leases: int) -> int:
        """Goes on until one starts, passing over those with no chance. Returns how many it has tried."""
        table, now = self._plan.table, self._plan.now
        guards, free, has_chance, tried = table.guards, table.present.free, None, 0
        if (free - self._least) & guards != guards:
            return 0
        in_one_piece = self._plan.settings.suspension == "none"
        gaps: dict[Vector, int] = {}  # how long the site has each total free, where that has been too short
        for lease in waiting:
            total = lease.demand.total
            if (free - total) & guards != guards:
                continue
            if lease.saved or lease.request.image or not lease.demand.whole_hosts:
                has_chance = has_chance or self._starter.sieve()
                if not lease.waiting or not has_chance(lease):
                    continue
            elif (total in gaps and lease.work_left > gaps[total]) or not lease.waiting:
                continue
            elif (
                in_one_piece
                and (end := table.totals_fit_until(total, now, now + lease.work_left)) < now + lease.work_left
            ):
                gaps[total] = end - now
                continue
            tried += 1
            if self._start(lease, self._terms) or tried == most_leases:
                break
        return tried

    def _sort_untried(self) -> None:
        self._untried = deque(sorted(self._untried, key=attrgetter("work_left")))
        self._unsorted = False

    def _start_over(self) -> None:
        plan = self._plan
        for booked in plan.future_booked.values():
            if booked.future_booking and booked.future_booking.start < plan.now:
                # A booked start has slipped, so those behind it slip too rather than overtake it.
                for lease in list(plan.future_booked.values()):
                    plan.drop_future_booking(lease)
                break
        self._bookings_left = plan.settings.future_bookings
        if "queue_order" in plan.policies.roles:
            self._bookings_left = min(self._bookings_left, max(1, reorder_queue(plan)))
            self._starts_left = plan.policies.depth() or UNLIMITED
        self._first_allowance = self._bookings_left
        if plan.site.quotas.guards:
            self._quota_line = QuotaLine(plan)
        plan.queue_may_move = self._blocked = False
        self._untried = deque(plan.queue)
        self._unsorted = plan.settings.backfill_order == "shortest"
        if plan.adjustable or self._unadjusted:
            adjustable = (
                each for each in plan.adjustable.values() if plan.room_came_early or each.request.kind != "deadline"
            )
            self._unadjusted = sorted(adjustable, key=queue_key, reverse=True)
        plan.room_came_early = False
        self._next_due = FOREVER
        if self._terms.link_until != FOREVER:
            self._terms = Terms()

    def _adjust_those_before(self, key: tuple[int, int]) -> None:
        while self._unadjusted and self._unadjusted[-1].queue_key < key:
            self._plan.effort.renew()
            self._adjuster.adjust(self._unadjusted.pop())

    def _start_or_book(self, lease: Lease) -> None:
        """The first lease that waits for a quota blocks nobody, and has a future booking beyond the usual number."""
        self._plan.effort.renew()
        line = self._quota_line if lease.demand.quota and not self._conservative else None
        lacking = line.lacking(lease, self._starter.ready_time(lease)) if line else None
        if booking := lease.future_booking:
            self._move_up(lease, booking)
        elif line and line.must_yield(lease, lacking or set()):
            return
        elif not self._start(lease, _terms(lease is self._plan.queue[0], self._terms.link_until)):
            self._blocked = not self._bookings_left and not lacking and not self.waits_for_hosts(lease)
            if self._bookings_left and (booking := self._keep_room(lease, self._not_before(lease))):
                self._plan.give_future_booking(lease, booking)
                if self._starter.needs_link(lease):
                    self._move_up(lease, booking)
        if line and lacking and lease.waiting:
            line.join(lacking)
        if booking := lease.future_booking:
            self._bookings_left = max(0, self._bookings_left - (not lacking))
            now, due = self._plan.now, self._starter.due_time(lease, booking.start)
            self._next_due = min(self._next_due, due if due > now else min(booking.start, now + RETRY_PAUSE_S))
            if self._starter.needs_link(lease) and due < self._terms.link_until:
                self._terms = Terms(link_until=due)

    def _start(self, lease: Lease, terms: Terms) -> bool:
        if run := self._starter.start(lease, terms):
            self._launch(lease, run)
        return run is not None

    def _launch(self, lease: Lease, run: Run) -> None:
        self._plan.touch(lease)
        if lease.future_booking:
            lease.future_booking = None
            del self._plan.future_booked[lease.id]
        self._plan.dequeue(lease)
        self._runner.launch(lease, run)
        self._starts_left -= 1
        if not self._starts_left:
            self._untried = deque()
            self._plan.queue_may_move = True

    def _not_before(self, lease: Lease) -> int:
        return max(self._plan.now + 1, self._starter.ready_time(lease))

    def _keep_room(
        self, lease: Lease, after: int, before: int = FOREVER, like: Booking | None = None
    ) -> Booking | None:
        """Books the first gap that is worth the lease's while, for as long as it lasts."""
        if self._plan.unreachable and self._starter.is_cut_off(lease):
            return None
        full, least = self._lengths(lease, like)
        booking = Booking(lease.id, after, after + least, lease.demand, like.placement if like else ())
        if self._starter.stays_put(lease):
            booking.placement, booking.pinned = lease.saved, True
        return booking if self._plan.placer.book_earliest(booking, before, longest=full) else None

    def _lengths(self, lease: Lease, booked: Booking | None) -> tuple[int, int]:
        """Under conservative backfilling a lease that traded its booking for a shorter one would go to the back."""
        full, least = self._plan.overheads.hold_lengths(lease)
        return full, min(full, max(least, booked.end - booked.start)) if booked and self._conservative else least

    def _is_due(self, lease: Lease, start: int) -> bool:
        """A lease takes the link a turn early rather than leave it idle while others wait for it."""
        plan, starter = self._plan, self._starter
        due = starter.due_time(lease, start)
        if len(plan.queue) > 1 and starter.needs_link(lease):
            due = starter.due_time(lease, due) - 1
        return due <= plan.now

    def _move_up(self, lease: Lease, booking: Booking) -> None:
        """Starts or rebooks the lease sooner if it can. Its booking gets later only if it could not be kept."""
        plan, table, now = self._plan, self._plan.table, self._plan.now
        booked_start, total = booking.start, lease.demand.total
        full, least = self._lengths(lease, booking)
        soonest = table.earliest_by_totals(total, least, now, booked_start)
        due = self._is_due(lease, booked_start)
        may_grow = (
            booking.end - booked_start < full
            and table.totals_fit_until(total, booking.end, booking.end + 1) > booking.end
        )
        if soonest >= booked_start and not due and not may_grow:
            return
        not_before = self._not_before(lease)
        with plan.journal.trial() as trial:
            table.remove(booking)
            terms = Terms(booked_start if due else None, least, lease is plan.queue[0], self._terms.link_until)
            run = self._starter.start(lease, terms) if due or soonest <= not_before else None
            if not run and booked_start <= now:
                run = self._starter.start_as_placed(lease, booking)
            if not run:
                if booked_start <= now and not self._runner.occupancy.overdue and full > lease.work_left:
                    not_before = max(not_before, min(table.present.next.start, now + RETRY_PAUSE_S))
                before = FOREVER if booked_start < not_before else booked_start + may_grow
                other = self._keep_room(lease, max(soonest, not_before), before, booking)
                if not other or (other.start == booked_start and other.end <= booking.end):
                    return
                plan.give_future_booking(lease, other)
            trial.keep()
        if run:
            self._launch(lease, run)


@lru_cache(maxsize=4)
def _terms(repack: bool, link_until: int) -> Terms:
    return Terms(repack=repack, link_until=link_until)
