"""Books all the work of a deadline lease, in one run or in several, and books it again when it has to give way."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from haizead.model.booking import FOREVER, Booking, hosts_of
from haizead.model.lease import Lease, Run
from haizead.scheduler.planning.fitter import Fitter
from haizead.scheduler.planning.plan import Plan
from haizead.scheduler.planning.staging import Stager

MAX_PIECES = 8
# A start that has room may yet have no turn on a link or a disk.
MAX_STARTS_TRIED = 6


def latest_start(lease: Lease) -> int:
    assert lease.request.deadline is not None
    return lease.request.deadline - lease.work_left


def is_begun(run: Run) -> bool:
    return run.phase != "planned" or any(step.began is not None for step in run.steps)


class DeadlinePlanner:
    """A lease's tail is its runs that have not begun. Methods that can fail are called within a trial."""

    def __init__(self, plan: Plan, fitter: Fitter, stager: Stager) -> None:
        self._plan = plan
        self._fitter = fitter
        self._stager = stager
        self._placing_later = False

    def lift(self, lease: Lease) -> None:
        """Takes the lease's tail out of the plan."""
        self.drop_later_runs(lease)
        if (run := lease.run) and not is_begun(run):
            self._release(run)
            self._plan.journal.set(lease, "run", None)
            self._plan.journal.set(lease, "runs", lease.runs[:-1])

    def drop_later_runs(self, lease: Lease) -> None:
        for run in lease.later_runs:
            self._release(run)
        self._plan.journal.set(lease, "later_runs", ())

    def book_tail(self, lease: Lease, in_time: bool = True, in_pieces: bool = False, before: int = FOREVER) -> bool:
        """Books what a lease with no tail has left to do, as early as it fits. The first run starts `before` then."""
        plan, current = self._plan, lease.run
        if current and current.ending == "finish":
            return True
        deadline = lease.request.deadline if in_time and lease.request.deadline else FOREVER
        state, after = _after(lease, current) if current else (lease, plan.now)
        with plan.journal.trial() as trial:
            runs: list[Run] = []
            while not runs or runs[-1].ending != "finish":
                whole = not in_pieces or len(runs) == MAX_PIECES - 1
                if not (run := self._book_run(lease, state, after, deadline, whole, FOREVER if runs else before)):
                    return False
                runs.append(run)
                state, after = _after(state, run)
            self._adopt(lease, runs)
            trial.keep()
        return True

    def book_tails(self, leases: list[Lease], book: Callable[[Lease], bool]) -> Lease | None:
        """Books them in order, by count where that will do, and then places them all. Returns one that failed."""
        self._placing_later = True
        try:
            failed = next((lease for lease in leases if not book(lease)), None)
        finally:
            self._placing_later = False
        if failed or not leases or self._plan.placer.place_the_unplaced():
            return failed
        return leases[-1]

    def book_tail_somehow(self, lease: Lease) -> bool:
        return self.book_tail(lease) or (
            self._plan.overheads.suspendable(lease) and self.book_tail(lease, in_pieces=True)
        )

    def mend(self, lease: Lease) -> bool:
        """After a failure: in time if that can be done, and else late."""
        plan = self._plan
        self.drop_later_runs(lease)
        return plan.outranking_queue(lambda: self.book_tail_somehow(lease)) or self.book_tail(lease, in_time=False)

    def improve(self, lease: Lease, run: Run) -> None:
        """Starts the lease now, or puts off its suspend, if room has come free."""
        plan, table, total = self._plan, self._plan.table, lease.demand.total
        if is_begun(run):
            end = run.booking.end
            if run.ending == "finish" or table.totals_fit_until(total, end, end + 1) == end:
                return
        elif (
            run.booking.start <= plan.now
            or table.totals_fit_until(total, plan.now, plan.now + 1) == plan.now
            or table.earliest_by_totals(
                total, run.booking.end - run.booking.start, self._soonest(lease), run.booking.start
            )
            >= run.booking.start
        ):
            return
        old_end = (lease.later_runs or (run,))[-1].end
        with plan.journal.trial() as trial:
            self.lift(lease)
            if lease.run and not self._fitter.regrow(lease, run, repack=False):
                return
            if self.book_tail(lease, before=FOREVER if lease.run else run.booking.start):
                assert lease.run
                if (lease.later_runs or (lease.run,))[-1].end <= old_end:
                    trial.keep()

    def _soonest(self, lease: Lease) -> int:
        return max(self._plan.now, (lease.request.start or 0) - self._plan.settings.boot_time)

    def _release(self, run: Run) -> None:
        self._plan.release(run.booking, may_move_queue=False)
        self._fitter.release_turns(run)
        self._stager.release(run)

    def _adopt(self, lease: Lease, runs: list[Run]) -> None:
        plan, journal = self._plan, self._plan.journal
        if not lease.run:
            journal.set(lease, "run", runs[0])
            journal.set(lease, "runs", [*lease.runs, runs.pop(0)])
        journal.set(lease, "later_runs", tuple(runs))
        assert lease.run
        # Each migration is planned from the hosts of the run before.
        for run in (lease.run, *runs) if runs else ():
            plan.table.pin(run.booking)
        if lease.id in plan.leases:
            plan.note_adjustable(lease)
            plan.rouse(lease)

    def _book_run(self, lease: Lease, state: Lease, after: int, deadline: int, whole: bool, before: int) -> Run | None:
        """`state` is the lease as it will be by `after`. A suspended lease stays put unless moving starts it sooner."""
        plan = self._plan
        after = max(after, plan.now)
        opening = plan.overheads.typical(lease.demand).resume if state.saved else plan.settings.boot_time
        before = min(before, deadline - state.work_left - (0 if state.saved else opening) + 1)
        if not state.saved:
            return self._first_fit(lease, state, max(after, self._soonest(lease)), before, deadline, whole, after)
        if hosts_of(state.saved) & plan.unreachable:
            return None
        fit = partial(self._first_fit, lease, state, deadline=deadline, whole=whole, free_from=after)
        if plan.settings.migration == "none":
            return fit(after, before, at_home=True)
        moved_by = after + plan.overheads.move_seconds(lease.demand, lease.request.image)[0]
        room = plan.table.earliest_by_totals(
            lease.demand.total, plan.overheads.hold_lengths(state)[not whole], moved_by
        )
        return (
            fit(after, min(before, room + 1), at_home=True) or fit(room, before) or fit(room + 1, before, at_home=True)
        )

    def _first_fit(
        self,
        lease: Lease,
        state: Lease,
        start: int,
        before: int,
        deadline: int,
        whole: bool,
        free_from: int,
        at_home: bool = False,
    ) -> Run | None:
        plan = self._plan
        full, least = plan.overheads.hold_lengths(state)
        for _ in range(MAX_STARTS_TRIED if start < before else 0):
            booking = Booking(
                lease.id,
                start,
                start + (full if whole else least),
                lease.demand,
                state.saved if at_home else (),
                at_home,
            )
            image = None if state.saved else self._stager.image_of(lease)
            booking.favourites = self._stager.cache.holders(image) if image else hosts_of(state.saved)
            placed = not self._placing_later or bool(image or state.saved) or not whole
            run = Run(booking, start, start, resumes=bool(state.saved))
            with plan.journal.trial() as trial:
                if not plan.placer.book_earliest(booking, before, longest=full, placed=placed):
                    return None
                start = booking.start
                if (ready := self._fetch(lease, state, run, free_from)) <= start:
                    fitted = self._fitter.fit(state, run, cut_short=booking.end < start + full)
                    if fitted and run.end <= deadline and (run.ending == "finish" or not whole):
                        trial.keep()
                        return run
            if (start := ready if ready > start else plan.table.slot_at(start).next.start) >= before:
                return None
        return None

    def _fetch(self, lease: Lease, state: Lease, run: Run, free_from: int) -> int:
        """Books the copying as late as will do, which leaves the run free to move until then. Returns when it ends."""
        plan, start = self._plan, run.booking.start
        if state.saved:
            plan.table.pin(run.booking)
            return self._fitter.migrate(state, run, free_from, by=start)
        if not (image := self._stager.image_of(lease)):
            return start
        if lease.run or state is not lease:
            return FOREVER  # a lease has one action in hand, so it cannot fetch its image for a later run
        with plan.journal.trial() as trial:
            if self._stager.book_in_time(lease, run, image):
                trial.keep()
                return start
        return max(start + 1, self._stager.soonest_end(image, lease.demand.vms))


def _after(state: Lease, run: Run) -> tuple[Lease, int]:
    """The lease as it will be after a run that is cut short, and when that is."""
    if run.ending == "finish":
        return state, run.booking.end
    if run.ending != "suspend":
        return replace(state, run=None, saved=(), work_left=state.work), run.booking.end
    done = 0 if run.ended is not None else run.end - (run.start if run.started is None else run.started)
    end = max(run.booking.end, run.steps[-1].end)
    return replace(state, run=None, saved=run.booking.placement, work_left=max(1, state.work_left - done)), end
